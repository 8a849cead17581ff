"""Lists the files under a path with their sizes and times, and hashes them within fixed limits."""

import fnmatch
import glob
import hashlib
import os
import re
import stat
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ..kinds.fingerprints import open_quietly

MAX_LISTED = 100_000
"""The names that are looked at in one folder with all below it. The nearest to its top come first."""
MAX_HASHED_FILES = 20_000
"""Of one folder. Further files count by their size and time."""
MAX_HASHED_BYTES = 2**30
"""A larger file counts by its size and time."""
BUDGET_BYTES = 2**31
"""What a run may read of the files over a mebibyte that it sees for the first time."""

Stamp = tuple[int, int, int]
"""A file's size, and when its content and its inode last changed."""

_NEVER_DATA = re.compile(
    r"\.(?:git|hg|svn|dvc|cache|hydra|idea|vscode|ipynb_checkpoints|\w+_cache|DS_Store|env|netrc|nfs\w+|tmp\w+|#.*)"
    r"|__pycache__|wandb|mlruns|mlartifacts|lightning_logs|node_modules|nohup\.out|slurm-.*\.(?:out|err|log)"
    r"|cache-\w+\.arrow|events\.out\.tfevents\..*|.*(?:\.(?:lock|pyc|sw[a-p]|pem)|~)"
)
_OF_A_PROJECT = re.compile(
    r"\..*|(?:log|out(?:put)?)s?(?:[-_\d]*\.txt)?|runs|multirun|results|docs|tests|Makefile|.*\.(?:log|out|err|md|py|ipynb|html|egg-info)"
)
"""What is no data in the folder that holds the project itself. Its code is watched through its imports."""
_MARKS = frozenset(("pyvenv.cfg", "conda-meta", "sweep.lock", "sweep.id", "study.journal"))
"""A folder with one of these is an environment or a sweep folder."""


def stamp_of(path: str) -> Stamp | None:
    """A file's stamp, or None unless it is a regular file with something in it."""
    try:
        return _stamp(os.stat(path))  # noqa: PTH116 - far quicker
    except (OSError, ValueError):
        return None


def _stamp(status: os.stat_result) -> Stamp | None:
    is_data = stat.S_ISREG(status.st_mode) and status.st_size
    return (status.st_size, status.st_mtime_ns, status.st_ctime_ns) if is_data else None


def order(inner: str) -> tuple[int, list[str]]:
    """The sort key of the order in which `list_files` comes to the paths."""
    return inner.count("/"), inner.split("/")


def list_files(
    top: str, pattern: str, is_project: bool, is_left_out: Callable[[str], bool]
) -> tuple[dict[str, Stamp], str | None]:
    """The files by their paths below `top`, and the last path that was looked at if there are more.

    Links are followed, and each folder is entered once.
    """
    stamps: dict[str, Stamp] = {}
    parts = [] if not pattern else pattern.split("/")
    levels = parts[: next((n for n, part in enumerate(parts) if "**" in part), len(parts))]
    whole = _matcher([pattern]) if parts != levels else None
    waiting, entered, room = deque([""]), set[tuple[int, int]](), MAX_LISTED
    while waiting:
        folder = waiting.popleft()
        try:
            status = os.stat(f"{top}/{folder}")  # noqa: PTH116
            is_new = (status.st_dev, status.st_ino) not in entered
            names = os.listdir(f"{top}/{folder}") if is_new else []  # noqa: PTH208
        except (OSError, ValueError):
            continue
        entered.add((status.st_dev, status.st_ino))
        if folder and not _MARKS.isdisjoint(names):
            continue
        if (depth := folder.count("/")) < len(levels):
            names = fnmatch.filter(names, levels[depth])
        for name in sorted(names):
            inner = folder + name
            if _NEVER_DATA.fullmatch(name) or (is_project and _OF_A_PROJECT.fullmatch(name)):
                continue
            if is_left_out(inner):
                continue
            try:
                status = os.stat(f"{top}/{inner}")  # noqa: PTH116
            except OSError:  # a link that leads nowhere, or to itself
                continue
            if stat.S_ISDIR(status.st_mode):
                waiting.append(f"{inner}/")
            elif depth + 1 >= len(levels) and (not whole or whole(inner)) and (stamp := _stamp(status)):
                stamps[inner] = stamp
            if not (room := room - 1):
                return stamps, inner
    return stamps, None


def _matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    """A pattern also matches all that is below what it names."""
    globs = [one.replace("**/", "*") + tail for one in patterns for tail in ("", "/*")]
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)").match


def ignore_matcher(written: Sequence[str], starts: Iterable[Path]) -> Callable[[str], object]:
    """Tests absolute paths against `ignore`. A glob without a slash, such as `*.log`, holds everywhere."""
    patterns = []
    for start, one in ((start, one) for start in starts for one in written):
        own = os.path.expanduser(one)  # noqa: PTH111 - never raises
        plain = os.path.normpath(start / own)
        patterns += [glob.escape(plain), glob.escape(os.path.realpath(plain))]
        if glob.has_magic(own):
            anchor = glob.escape(str(start)) if "/" in own.rstrip("/") else "*"
            patterns.append(os.path.normpath(Path(anchor, own)))
    return _matcher(patterns)


def content_hash(path: str) -> str | None:
    """The hash of a file's bytes, or None if it cannot be read."""
    try:
        with open_quietly(Path(path)) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return None


def time_mark(stamp: Stamp) -> str:
    """Stands in for the hash of a file that is not read."""
    return f"~{stamp[0]:x}.{stamp[1]:x}"


def is_time_mark(digest: str) -> bool:
    return digest.startswith("~")


class Budget:
    """Decides which of the files that a run sees for the first time are hashed."""

    def __init__(self) -> None:
        self._bytes = BUDGET_BYTES

    def allows(self, size: int) -> bool:
        if size > min(self._bytes, MAX_HASHED_BYTES) and size > 2**20:
            return False
        self._bytes -= size if size > 2**20 else 0
        return True
