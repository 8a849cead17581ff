"""Follows the logs of a running command, on one node."""

import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .clues import Clues
from .formats.base import Reading
from .names import as_wanted
from .reader import LogReader
from .tables import MAX_TABLE_BYTES, TABLE_FILES, TableReader, UnreadableTable, table_format
from .tensorboard import EVENT_FILES, EventReader, is_event_file

_CHUNK = 2**20
_REST_FACTOR = 20
"""A file that has to be read whole rests this many times as long as that took."""
_LOOK_SECONDS = 1

Source = tuple[int, str]
"""A rank, or a number above all ranks, and the file's name. The lowest source of a metric counts."""

_NAMED, _EVENTS, _FOUND, _BARS = range(10**6, 10**6 + 4)
"""The files that the user named; and the fallbacks: TensorBoard's files, other frameworks', progress bars."""

_USUAL_FILES = {"tensorboard": EVENT_FILES, **TABLE_FILES}
_USUAL_JSON_LINES = ("**/trainer_log.jsonl", "**/logging.jsonl", "**/metrics.jsonl", "**/scalars.json")


class GrowingFile(ABC):
    """A file of metrics that is still being written, and how far it has been read."""

    def __init__(self, source: Source, path: Path, reader: LogReader | EventReader | TableReader) -> None:
        self.source, self.path, self.reader = source, path, reader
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
    """A log or an event file, of which only the new bytes are read."""

    reader: LogReader | EventReader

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
    """A table that is written anew as it grows, and so is read whole."""

    reader: TableReader
    _seen: object = None
    _rests_until = 0.0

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


@dataclass(frozen=True)
class LogSettings:
    """Where a command's metrics are, and how they are read."""

    format: str | None = "auto"
    patterns: Mapping[str, str] = field(default_factory=dict)
    files: Iterable[str] = ()
    """Glob patterns inside the trial's output folder."""
    clues: Clues = field(default_factory=Clues)
    wanted: Sequence[str] = ("",)
    """The metrics that the objective names, with the one that ranks first."""


class Follower:
    """Reads a command's logs and files of metrics as they grow.

    It reads only what is written from now on, since an earlier attempt may have used the same files. Under
    `auto`, frameworks' own files are read until a log gives metrics, since the two may count different
    steps. If no log has given the objective by the end, it is taken from those files, or from progress bars.
    """

    def __init__(self, logs: Mapping[int, Path], folder: Path, settings: LogSettings) -> None:
        self._folder, self._settings = folder, settings
        self._globs = dict.fromkeys(settings.files, _NAMED)
        if settings.format == "auto":
            for glob in (EVENT_FILES, *TABLE_FILES.values(), *_USUAL_JSON_LINES):
                self._globs.setdefault(glob, _FOUND)
        elif settings.format in _USUAL_FILES and not (settings.format in TABLE_FILES and self._globs):
            self._globs.setdefault(_USUAL_FILES[settings.format], _NAMED)
        self._states = TableReader("trainer_state")
        """Each checkpoint's state repeats the one before, so they share a reader and a source."""
        self._files: dict[Path, GrowingFile] = {
            log: AppendedFile((rank, log.name), log, self._text_reader()) for rank, log in logs.items()
        }
        self._look(for_fallbacks=True)
        self._bars = []
        if settings.format == "auto" and 0 in logs:
            self._bars = [AppendedFile((_BARS, ""), logs[0], LogReader("tqdm", clues=settings.clues))]
        for file in (*self._files.values(), *self._bars):
            file.skip()
        self._has_logged = self._has_logged_objective = self._has_file_objective = False
        self.is_behind = False

    def _text_reader(self) -> LogReader:
        return LogReader(self._settings.format, self._settings.patterns, self._settings.clues)

    def _look(self, for_fallbacks: bool) -> None:
        self._looked_at = time.monotonic()
        for glob, place in self._globs.items():
            for path in sorted(self._folder.glob(glob)) if for_fallbacks or place == _NAMED else ():
                if path not in self._files and path.is_file():
                    self._files[path] = self._opened(path, place)

    def _opened(self, path: Path, place: int) -> GrowingFile:
        if is_event_file(path):
            return AppendedFile((_EVENTS, str(path)), path, EventReader())
        is_text = self._settings.patterns and place == _NAMED
        table = None if is_text else table_format(path, self._settings.format)
        if table == "trainer_state":
            return RewrittenFile((place, table), path, self._states)
        if table:
            return RewrittenFile((place, str(path)), path, TableReader(table, self._settings.clues.epochs))
        return AppendedFile((place, str(path)), path, self._text_reader())

    def note_hooks(self, has_progress: bool, has_objective: bool, is_over: bool) -> None:
        """What hooks have given makes the fallbacks needless, as if a log had given it."""
        self._has_logged |= has_progress
        self._has_logged_objective |= has_objective and (has_progress or is_over)

    def read(self, is_over: bool) -> list[tuple[Source, Reading]]:
        """What is new, up to a limit for each file. `is_behind` says whether there is more."""
        if is_over or time.monotonic() - self._looked_at > _LOOK_SECONDS:
            self._look(for_fallbacks=is_over or not self._has_logged)
        self.is_behind = False
        objective, files = self._settings.wanted[0], self._files.values()
        found = self._read([one for one in files if not self._is_fallback(one)], is_over)
        self._has_logged |= any(reading.metrics for _, reading in found)
        self._has_logged_objective |= any(objective in reading.metrics for _, reading in found)
        if self._has_logged_objective or (self._has_logged and (self.is_behind or not is_over)):
            return found
        fallback = self._read([one for one in files if self._is_fallback(one)], is_over)
        self._has_file_objective |= any(objective in reading.metrics for _, reading in fallback)
        if is_over and not (self.is_behind or self._has_file_objective):
            fallback += self._read(self._bars, is_over)
        if self._has_logged:
            values = [(source, reading.metrics.get(objective)) for source, reading in fallback]
            fallback = [(source, Reading({objective: n})) for source, n in values if n is not None]
        return found + fallback

    def _is_fallback(self, file: GrowingFile) -> bool:
        return self._settings.format == "auto" and file.source[0] > _NAMED

    def _read(self, files: Iterable[GrowingFile], is_over: bool) -> list[tuple[Source, Reading]]:
        found = []
        for file in files:
            found += [(file.source, self._with_wanted(reading)) for reading in file.read(is_over)]
            self.is_behind |= file.is_behind
        return found

    def _with_wanted(self, reading: Reading) -> Reading:
        """Adds the objective's metrics as it spells them, such as `val/loss`."""
        wanted, lessons = self._settings.wanted, {one.metric: one for one in reading.lessons}
        reading.metrics |= {
            name: reading.metrics[own] for name, own in as_wanted(wanted, reading.metrics).items()
        }
        reading.lessons += (
            lessons[own]._replace(metric=name) for name, own in as_wanted(wanted, lessons).items()
        )
        reading.of_test_set.update(as_wanted(wanted, reading.of_test_set))
        return reading

    @property
    def memory_error(self) -> str | None:
        return next(filter(None, (file.reader.memory_error for file in self._files.values())), None)

    @property
    def written(self) -> int:
        return sum(file.offset for file in self._files.values())
