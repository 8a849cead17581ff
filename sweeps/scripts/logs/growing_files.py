"""A file of metrics that is still being written, and how far it has been read."""

import contextlib
import time
from abc import ABC, abstractmethod
from pathlib import Path

from .formats.base import Reading
from .reader import LogReader
from .tables import MAX_TABLE_BYTES, TableReader, UnreadableTable
from .tensorboard import EventReader

_CHUNK = 2**20
_REST_FACTOR = 20
"""A file that has to be read whole rests this many times as long as that took."""


class GrowingFile(ABC):
    reader: LogReader | EventReader | TableReader

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        self.is_behind = False

    def read(self, is_over: bool) -> list[Reading]:
        """What is new, up to a limit. `is_behind` says whether there is more."""
        readings = self._next(is_over)
        if is_over and not self.is_behind:
            readings += self.reader.close()
            if self.reader.is_diverged:
                readings.append(Reading(has_lost_loss=True))
        return readings

    @abstractmethod
    def skip(self) -> None:
        """Passes over what the file holds now."""

    @abstractmethod
    def _next(self, is_over: bool) -> list[Reading]: ...

    def _size_and_time(self) -> tuple[int, int]:
        try:
            found = self.path.stat()
        except OSError:
            return 0, 0
        return found.st_size, found.st_mtime_ns


class AppendedFile(GrowingFile):
    reader: LogReader | EventReader

    def __init__(self, path: Path, reader: LogReader | EventReader) -> None:
        super().__init__(path)
        self.reader = reader

    def skip(self) -> None:
        self.offset = self._size_and_time()[0]

    def _next(self, is_over: bool) -> list[Reading]:
        size, self.is_behind = self._size_and_time()[0], False
        if size < self.offset:  # it was opened anew, or rotated
            self.offset = 0
        if size == self.offset:
            return []
        with self.path.open("rb") as opened:
            opened.seek(self.offset)
            data = opened.read(_CHUNK)
        self.offset += len(data)
        self.is_behind = len(data) == _CHUNK
        return self.reader.feed(data)


class RewrittenFile(GrowingFile):
    reader: TableReader

    def __init__(self, path: Path, reader: TableReader) -> None:
        super().__init__(path)
        self.reader = reader
        self._seen: object = None
        self._rests_until = 0.0

    def skip(self) -> None:
        self._next(is_over=False)
        self.reader.start_attempt()

    def _next(self, is_over: bool) -> list[Reading]:
        state, began = (*self._size_and_time(), is_over), time.monotonic()
        if state == self._seen or (began < self._rests_until and not is_over):
            return []
        self._seen, self.offset, readings = state, state[0], []
        with contextlib.suppress(OSError, UnreadableTable), self.path.open("rb") as opened:
            readings = self.reader.read(opened.read(MAX_TABLE_BYTES + 1), is_over)
        self._rests_until = began + _REST_FACTOR * (time.monotonic() - began)
        return readings
