"""Moves a script's output folder between attempts. Nothing that the script wrote is ever lost.

A script that a hook resumes starts from its first line, and may refuse a folder that is not empty, or resume
from it by itself. So its files are hidden until its training begins.
"""

import filecmp
import shutil
from pathlib import Path

from ..core.durability import unused
from .trial_folder import TrialFolder

_REWRITTEN = ("metrics.csv",)
"""Lightning's logger raises if it finds columns in its file that it has not written."""


def set_aside(folder: TrialFolder) -> None:
    """For a trial that starts anew."""
    for output in (folder.hidden_output, folder.output):
        if any(output.glob("*")):
            output.rename(unused(folder.output))


def hide(folder: TrialFolder) -> None:
    bring_back(folder)  # if an attempt was killed before it could
    if folder.output.exists():
        folder.output.rename(folder.hidden_output)


def bring_back(folder: TrialFolder) -> None:
    """A hidden file that the script has since written anew, with other content, is set aside."""
    if not folder.hidden_output.exists():
        return
    if _move_missing(folder.hidden_output, folder.output):
        shutil.rmtree(folder.hidden_output)
    else:
        folder.hidden_output.rename(unused(folder.output))


def _move_missing(source: Path, target: Path) -> bool:
    """Whether all could be moved."""
    target.mkdir(exist_ok=True)
    is_all = True
    for entry in list(source.iterdir()):
        place = target / entry.name
        if entry.is_dir() and not entry.is_symlink() and (place.is_dir() or not place.exists()):
            is_all &= _move_missing(entry, place)
        elif not (place.exists() or place.is_symlink() or entry.name in _REWRITTEN):
            entry.rename(place)
        elif entry.is_file() and place.is_file() and filecmp.cmp(entry, place, shallow=False):
            entry.unlink()
        else:
            is_all = False
    return is_all
