"""Follows the logs of a running command, on one node."""

import functools
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .formats.base import Reading
from .reader import LogReader
from .tensorboard import EVENT_FILES, EventReader, is_event_file

_CHUNK = 2**20
_LOOK_SECONDS = 1

Source = tuple[int, str]
"""A rank, or a number above all ranks, and the file's name. The lowest source of a metric counts."""

_FILES, _EVENTS = 10**6, 10**6 + 1


@dataclass
class _File:
    source: Source
    reader: LogReader | EventReader
    offset: int = 0


class Follower:
    """Reads only what is written from now on, since an earlier attempt may have used the same files."""

    def __init__(
        self,
        logs: Mapping[int, Path],
        folder: Path,
        globs: Iterable[str],
        format: str | None,
        patterns: Mapping[str, str],
        epochs: float | None = None,
    ) -> None:
        self._folder, self._format = folder, format
        self._text_reader = functools.partial(LogReader, format, patterns, epochs)
        self._globs = [*globs, *[EVENT_FILES] * (format in ("auto", "tensorboard"))]
        self._files = {log: _File((rank, log.name), self._text_reader()) for rank, log in logs.items()}
        self._has_text = False
        self._look()
        for path, file in self._files.items():
            file.offset = _size(path)
        self.is_behind = False

    def _look(self) -> None:
        self._looked_at = time.monotonic()
        for path in (path for glob in self._globs for path in sorted(self._folder.glob(glob))):
            if path not in self._files and path.is_file():
                self._files[path] = (
                    _File((_EVENTS, str(path)), EventReader())
                    if is_event_file(path)
                    else _File((_FILES, str(path)), self._text_reader())
                )

    def read(self, is_over: bool) -> list[tuple[Source, Reading]]:
        """What is new, up to a limit for each file. `is_behind` says whether there is more."""
        if is_over or time.monotonic() - self._looked_at > _LOOK_SECONDS:
            self._look()
        found: list[tuple[Source, Reading]] = []
        self.is_behind = False
        for path, file in self._files.items():
            if isinstance(file.reader, EventReader) and self._format == "auto" and self._has_text:
                continue
            readings = file.reader.feed(data) if (data := _next_chunk(path, file)) else []
            self.is_behind |= len(data) == _CHUNK
            if is_over and len(data) < _CHUNK:
                readings += file.reader.close()
                if file.reader.is_diverged:
                    readings.append(Reading(has_lost_loss=True))
            self._has_text |= bool(readings) and isinstance(file.reader, LogReader)
            found += [(file.source, reading) for reading in readings]
        return found

    @property
    def memory_error(self) -> str | None:
        return next(filter(None, (file.reader.memory_error for file in self._files.values())), None)

    @property
    def written(self) -> int:
        return sum(file.offset for file in self._files.values())


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _next_chunk(path: Path, file: _File) -> bytes:
    size = _size(path)
    if size < file.offset:  # it was opened anew, or rotated
        file.offset = 0
    if size == file.offset:
        return b""
    with path.open("rb") as opened:
        opened.seek(file.offset)
        data = opened.read(_CHUNK)
    file.offset += len(data)
    return data
