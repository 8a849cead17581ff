"""Finds and mends damage to a sweep folder's manifest and journal. A damaged file is kept as it was."""

import shutil
from collections.abc import Callable, Container, Iterable

from ..core.durability import unused
from . import journal_file
from .folder import SweepFolder


def mend(folder: SweepFolder, note: Callable[[str], None]) -> None:
    """The caller holds the folder's lock."""
    if folder.manifest.exists() and folder.last_manifest() is None:
        kept = folder.set_aside(folder.manifest)
        note(f"{folder.manifest} is damaged, and is written anew. The old one is {kept}.")
    if journal_file.is_damaged(folder.journal):
        folder.superseded.mkdir(exist_ok=True)
        shutil.copy(folder.journal, kept := unused(folder.superseded / folder.journal.name))
        journal_file.mend(folder.journal)
        note(f"{folder.journal} is damaged, and its other lines are kept. The old one is {kept}.")


def lost_trials(folder: SweepFolder, listed: Iterable[str], stored: Container[str]) -> list[str]:
    """Those that have begun, as their folders show, and that the journal does not have."""
    return [one for one in listed if one not in stored and folder.trial(one).config.exists()]
