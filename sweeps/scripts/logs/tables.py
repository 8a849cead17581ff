"""Reads the files of metrics that are written anew as they grow: `trainer_state.json`, and CSV."""

import csv
import io
import json
from pathlib import Path

import webencodings

from .clues import Clues
from .formats.base import Reading, numbers_of, whole
from .normalizer import Normalizer

TABLE_FILES = {"trainer_state": "**/trainer_state.json", "csv": "**/metrics.csv"}
"""By format, where frameworks put them."""

MAX_TABLE_BYTES = 32 * 2**20
_EXPECTED = {
    "trainer_state": "a Trainer's whole state",
    "csv": "comma-separated with a `step` or `epoch` column",
}


class UnreadableTable(Exception):
    """The file is too large, cut short, or of another kind."""


def table_format(path: Path, format: str | None) -> str | None:
    """The file's format if it is to be read as a table, and else None."""
    name = path.name.lower().removesuffix(".gz")
    is_state = "trainer_state" in name and name.endswith(".json")
    own = "csv" if name.endswith(".csv") else "trainer_state" if is_state else None
    return format if format in TABLE_FILES else own if format == "auto" else None


class TableReader:
    """Reads a table that grows. It is given the whole file each time."""

    memory_error = None

    def __init__(self, format: str, epochs: float | None = None) -> None:
        self.format, self._epochs = format, epochs
        self._count = 0
        self.start_attempt()

    def start_attempt(self) -> None:
        """The rows so far say nothing of the steps or the health of those to come."""
        self._normalizer = Normalizer(Clues(self._epochs))

    @property
    def is_diverged(self) -> bool:
        return self._normalizer.divergence.is_diverged

    def read(self, data: bytes, is_finished: bool) -> list[Reading]:
        """The rows that it has not had yet. Raises UnreadableTable."""
        if len(data) > MAX_TABLE_BYTES:
            raise UnreadableTable("it is larger than 32 MiB")
        try:
            text = webencodings.decode(data, "utf-8", "strict")[0]
            rows = _csv_rows(text, is_finished) if self.format == "csv" else _history(text)
        except (ValueError, csv.Error, RecursionError, KeyError, TypeError, AttributeError):
            raise UnreadableTable(f"it is not {_EXPECTED[self.format]}, in UTF-8") from None
        # A shorter state is an older checkpoint's, and a shorter CSV file is that of a new attempt.
        start = 0 if self.format == "csv" and len(rows) < self._count else self._count
        self._count = max(start, len(rows))
        return [self._normalizer.normalize(row, self.format) for row in rows[start:]]

    def close(self) -> list[Reading]:
        return self._normalizer.close()


def _history(text: str) -> list[Reading]:
    state = json.loads(text)
    total = whole(state.get("max_steps")) or None
    return [Reading.of(numbers_of(entry), total) for entry in state["log_history"]]


def _csv_rows(text: str, is_finished: bool) -> list[Reading]:
    lines = io.StringIO(text if is_finished else text[: text.rfind("\n") + 1], newline="")
    table = csv.DictReader(lines, skipinitialspace=True)
    if not numbers_of(dict.fromkeys(table.fieldnames or (), 0)).keys() & {"step", "epoch"}:
        raise ValueError
    rows = [Reading.of(metrics) for row in table if (metrics := numbers_of({**row}))]
    for row in rows:
        row.epoch = None if row.step is None else row.metrics.get("epoch")
    return rows
