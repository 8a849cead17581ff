"""Stops a run while its disk still has room for the running trials to save."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import InputError, Problem


def free_bytes(folder: Path) -> int:
    """Also for one that has been deleted, and will be made again."""
    return shutil.disk_usage(next(one for one in (folder, *folder.parents) if one.exists())).free


def disk_shortage(folders: Iterable[Path], needed: float) -> InputError | None:
    for folder in folders:
        if (free := free_bytes(folder)) <= needed:
            return full_disk(
                folder, f"has {free / 1e6:,.0f} MB left, and the sweep needs {needed / 1e6:,.0f} MB"
            )
    return None


def full_disk(folder: Path, how: str = "is full") -> InputError:
    fix = "Free some space, or lower `checkpoint.keep` or `limits.free_disk`. Then run it again to go on."
    return InputError(Problem(f"stopped, since the disk of {folder} {how}", fix))
