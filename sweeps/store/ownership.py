"""The one rule for what sweep may write over or delete: a path that is vacant, or has a mark of ours."""

import re
from pathlib import Path

_HEAD_BYTES = 2**18


def is_vacant(path: Path) -> bool:
    """Nothing is there, or only an empty file or folder."""
    if path.is_dir():
        return not any(path.iterdir())
    return not path.exists() or path.stat().st_size == 0


def has_mark(path: Path, mark: re.Pattern[bytes]) -> bool:
    """Whether it is a file, with this near its start."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(mark.search(file.read(_HEAD_BYTES)))
