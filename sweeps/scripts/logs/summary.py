"""`sweep parse`: what a whole log comes to."""

import gzip
import math
import re
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core.errors import InputError, Problem, suggest
from ...core.secrets.redaction import redacted
from .formats import NAMES
from .formats.base import Reading
from .hints import LINES_SEARCHED, hint_for
from .lines import Lines
from .reader import LogReader
from .tables import MAX_TABLE_BYTES, TableReader, UnreadableTable, table_format
from .tensorboard import EventReader, is_event_file

_CHUNK = 2**20
_MAX_METRICS = 1000


def parse_log(path: Path, format: str = "auto") -> dict[str, Any]:
    """The last value of each metric. One that is not finite is None, since JSON has no NaN."""
    if format not in NAMES:
        raise InputError(Problem(f"unknown format `{format}`", suggest(format, NAMES)))
    parsed = _parse(path, format)
    if format == "auto" and not parsed["format"] and (from_bars := _parse(path, "tqdm"))["last"]:
        return from_bars
    return parsed


def note_on_test_set(name: str) -> str:
    """What to say where a name without a split has gone to a metric of the test set."""
    return f"`{name}` is from the log's lines about the test set, so a winner's score by it will be too good."


def _parse(path: Path, format: str) -> dict[str, Any]:
    reader: LogReader | EventReader | TableReader = LogReader(format)
    if format == "tensorboard" or is_event_file(path):
        reader = EventReader()
    elif table := table_format(path, format):
        reader = TableReader(table)
    last: dict[str, float] = {}
    total, notes, end = None, list[str](), deque[bytes](maxlen=2)
    try:
        for reading in _readings(path, reader, end):
            notes += map(note_on_test_set, sorted(reading.of_test_set - {"loss"}))
            for lesson in reading.lessons:
                last.pop(lesson.metric, None)
            known = {
                name: n for name, n in reading.metrics.items() if name in last or len(last) < _MAX_METRICS
            }
            last |= known if reading.step is None else {"step": reading.step, **known}
            total = reading.total_after(total)
    except (OSError, EOFError, zlib.error) as error:
        cause = f"{path} cannot be read: {getattr(error, 'strerror', None) or error}"
        raise InputError(Problem(cause, "Give a log file, plain or gzipped.")) from None
    except UnreadableTable as error:
        raise InputError(Problem(f"{path} cannot be read: {error}", "Give it as it was written.")) from None
    has_result = any(re.match("(?!fold_).*(?:loss|acc)", name) for name in last)
    if isinstance(reader, LogReader) and not has_result:
        lines = Lines().feed(b"".join(end)[-_CHUNK:], is_last=True)[-LINES_SEARCHED:]
        notes += [redacted(str(hint))] if (hint := hint_for(None, lines)) else []
    return {
        "format": reader.format,
        "last": {name: value if math.isfinite(value) else None for name, value in last.items()},
        "total": total,
        "problem": "out_of_memory" if reader.memory_error else "diverged" if reader.is_diverged else None,
        "error": reader.memory_error,
        "notes": notes,
    }


def _readings(
    path: Path, reader: LogReader | EventReader | TableReader, end: deque[bytes]
) -> Iterator[Reading]:
    """`end` gets each chunk of a log that is read."""
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        if isinstance(reader, TableReader):
            yield from reader.read(file.read(MAX_TABLE_BYTES + 1), is_finished=True)
        else:
            while data := file.read(_CHUNK):
                end.append(data)
                yield from reader.feed(data)
    yield from reader.close()
