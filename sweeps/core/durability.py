"""Gets files onto the disk before a record names them, and tells later whether they are as they were."""

import contextlib
import errno
import itertools
import json
import os
import secrets
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

_CHUNK_BYTES = 2**22
_THREADS = 8
_CANNOT_FLUSH = (errno.ENOENT, errno.EINVAL, errno.ENOTSUP, errno.EACCES, errno.EBADF)
"""It is gone, or its file system or mode does not allow it. A full or failing disk is not among them."""


def flush(path: Path) -> None:
    """Writes a file's content, or a folder's list of names, through to the disk."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_FLUSH:
            raise


def flush_tree(folder: Path, parents: int = 1) -> None:
    """Flushes all that a folder holds, and its name in so many folders above it."""
    files = _files(folder)
    for path in (*files, *{file.parent for file in files} | {folder}, *folder.parents[:parents]):
        flush(path)


def draft_of(path: Path) -> Path:
    """A hidden name beside the path that no other process has, on this host or another."""
    return path.with_name(f".{path.name}.{secrets.token_hex(6)}")


@contextlib.contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yields a draft to write, which then takes the file's place in one step."""
    draft = draft_of(file)
    try:
        yield draft
        draft.replace(file)
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


def unused(path: Path) -> Path:
    """The path with the first free number added."""
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(1))
    return next(candidate for candidate in numbered if not candidate.exists())


def write_json(path: Path, value: Any, is_disposable: bool = False) -> None:
    """Writes a JSON file in one step, so that neither a reader nor a crash sees half of it.

    Unless it `is_disposable`, that holds for a power cut too.
    """
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False), encoding="utf-8")
        if not is_disposable:
            flush(draft)


def read_json(path: Path) -> Any:
    """Reads a JSON file that can be made again: one that is missing or damaged reads as empty."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}


def checksums(folder: Path) -> str:
    """The checksums of a folder's files: one word for each, from its name and its content."""
    return " ".join(_checksums(folder).values())


def damage(folder: Path, recorded: str) -> str | None:
    """What has happened to the files since their `checksums` were taken. Further files do not count."""
    wanted, found = set(recorded.split()), _checksums(folder)
    if wanted <= set(found.values()):
        return None
    changed = [file for file, checksum in found.items() if checksum not in wanted]
    return f"{changed[0]} is damaged" if changed else f"a file is missing from {folder}"


def _files(folder: Path) -> list[Path]:
    found = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(file for file in found if not file.is_symlink() and file.is_file())


def _checksums(folder: Path) -> dict[Path, str]:
    def checksum(file: Path) -> str:
        value = zlib.crc32(os.fsencode(file.relative_to(folder)))
        with contextlib.suppress(OSError), file.open("rb") as opened:  # then it differs from the whole file's
            while chunk := opened.read(_CHUNK_BYTES):
                value = zlib.crc32(chunk, value)
        return f"{value:08x}"

    files = _files(folder)
    with ThreadPoolExecutor(_THREADS) as pool:
        return dict(zip(files, pool.map(checksum, files), strict=True))
