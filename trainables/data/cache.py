"""Folders of the sweep's cache. Each is used only while it is exactly as it was built."""

import contextlib
import functools
import shutil
from collections.abc import Iterator
from pathlib import Path

from sweeps.core.durability import checksums, damage, draft_of

from .files import Stamp, stamp

_CHECKSUMS = ".checksums"


@contextlib.contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Yields a draft folder, which takes the place of `folder` only once it is whole."""
    draft = draft_of(folder)
    draft.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        (draft / _CHECKSUMS).write_text(f"{checksums(draft)}\n")
        if not is_built(folder):  # another process may have built it meanwhile, and be reading it
            shutil.rmtree(folder, ignore_errors=True)
            try:
                draft.rename(folder)
            except OSError:
                if not is_built(folder):
                    raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def is_built(folder: Path) -> bool:
    return _is_whole(folder, tuple(map(stamp, folder.rglob("*"))))


@functools.cache
def _is_whole(folder: Path, stamps: tuple[Stamp, ...]) -> bool:
    file = folder / _CHECKSUMS
    recorded = file.read_text(errors="replace") if file.exists() else ""
    return recorded.endswith("\n") and not damage(folder, recorded)
