"""`sweep parse`: what a whole log comes to."""

import gzip
import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core.errors import InputError, Problem, suggest
from .formats import NAMES
from .formats.base import Reading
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


def _parse(path: Path, format: str) -> dict[str, Any]:
    reader: LogReader | EventReader | TableReader = LogReader(format)
    if format == "tensorboard" or is_event_file(path):
        reader = EventReader()
    elif table := table_format(path, format):
        reader = TableReader(table)
    last: dict[str, float] = {}
    total = None
    try:
        for reading in _readings(path, reader):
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
    return {
        "format": reader.format,
        "last": {name: value if math.isfinite(value) else None for name, value in last.items()},
        "total": total,
        "problem": "out_of_memory" if reader.memory_error else "diverged" if reader.is_diverged else None,
        "error": reader.memory_error,
    }


def _readings(path: Path, reader: LogReader | EventReader | TableReader) -> Iterator[Reading]:
    with path.open("rb") as raw:
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        if isinstance(reader, TableReader):
            yield from reader.read(file.read(MAX_TABLE_BYTES + 1), is_finished=True)
        else:
            while data := file.read(_CHUNK):
                yield from reader.feed(data)
    yield from reader.close()
