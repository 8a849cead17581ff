"""Files and folders that a command writes where the user says. Check each before the work starts.

A path may be written only if nothing is lost by that: it is vacant, or holds an earlier output of that kind.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import InputError, Problem
from .folder import SweepFolder
from .ownership import has_mark, is_vacant

_FIX = "Choose another place."
_DRAFT = ".export-"


def check_file(path: Path, mark: re.Pattern[bytes] | None = None) -> None:
    """`mark` is found in an earlier output of this kind. Raises InputError."""
    with _naming(path):
        if path.is_char_device() or path.is_fifo():  # such as /dev/stdout
            return
        if path.is_dir():
            raise InputError(Problem(f"{path} is a folder", "Give the name of a file."))
        _check(path, is_vacant(path) or bool(mark and has_mark(path, mark)))


def write_file(path: Path, text: str, mark: re.Pattern[bytes] | None = None) -> None:
    """Raises InputError."""
    check_file(path, mark)
    with _naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


@contextlib.contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a draft, whose files appear at `path` once all are written. Raises InputError at once.

    An empty folder that is there is filled and not replaced, since it may be a link, a mount point or `.`.
    """
    with _naming(path):
        target = Path(os.path.realpath(path))
        is_there = target.is_dir()
        is_empty = is_there and all(one.name.startswith(_DRAFT) for one in target.iterdir())
        _check(path, is_empty or not target.exists())
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=_DRAFT, dir=target if is_there else target.parent)
    with scratch:
        (draft := Path(scratch.name, "draft")).mkdir()
        yield draft
        moves = {one: target / one.name for one in draft.iterdir()} if is_there else {draft: target}
        with _naming(path):
            for place in moves.values():
                _check(place, is_vacant(place))
            for entry, place in moves.items():
                entry.replace(place)


def _check(path: Path, is_free: bool) -> None:
    real = Path(os.path.realpath(path))
    if real in (around := SweepFolder(real.parent)).entries and around.is_ours():
        raise InputError(Problem(f"{path} is part of the sweep in {around.shown}", _FIX))
    if not is_free:
        cause = f"{path} exists already, and would be overwritten"
        raise InputError(Problem(cause, "Remove it, or choose another place."))
    nearest = next(one for one in (real, *real.parents) if one.exists())
    if not (nearest == real or nearest.is_dir()):
        raise InputError(Problem(f"{path} cannot be written: {nearest} is no folder", _FIX))
    if not os.access(nearest, os.W_OK):
        raise InputError(Problem(f"{path} cannot be written: {nearest} is read-only", _FIX))


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(Problem(f"{path} cannot be written: {error.strerror}", _FIX)) from None
