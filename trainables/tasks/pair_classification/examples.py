"""Reads a classifier's data files into its splits: the texts, the labels and the test rows' ids."""

import functools
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from sweeps.core.errors import InputError, Problem
from sweeps.core.validation import Section

from ...data.dividing import at_random, overlap
from ...data.files import Stamp, stamp
from ...data.splits import WHOLE
from ...data.tables import Row, column_key, read_table
from .labels import NAME_COLUMNS, Labels, ProblemType, labels_of

_DEFAULT_TEXTS = (("sentence1", "sentence2"), ("sentence",), ("text",))


class Columns(Section):
    text: str | None = None
    """The column of the first sentence. By default `sentence1`, `sentence` or `text`."""
    pair: str | None = None
    """The column of the second sentence. By default `sentence2`, if `text` is not given."""
    label: str = "label"
    """The column of the label, the list of labels or the score."""
    id: str | None = None
    """The column that names a test row. By default `id`, or else rows are numbered from 0."""


class Reading(NamedTuple):
    """The parameters that decide how the files are read."""

    columns: Columns = Columns()
    encoding: str | None = None
    problem: ProblemType | None = None
    split: tuple[float, ...] = ()


@dataclass
class Split:
    texts: list[tuple[str, ...]]
    labels: list[Any]
    """Empty for the test split."""
    ids: list[Any]
    """Only of the test split."""
    rows: list[Row]

    @property
    def keys(self) -> list[str]:
        """Equal for rows whose texts differ only in case, in spaces or in their order."""
        return ["\n".join(sorted(" ".join(text.casefold().split()) for text in own)) for own in self.texts]


@dataclass
class Examples:
    """All of a classifier's data."""

    splits: dict[str, Split]
    labels: Labels
    notes: list[Problem]

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        """A hash of each split's examples, so that saving a file in another way changes nothing."""
        return {
            name: _digest({"texts": split.texts, "labels": split.labels, "ids": split.ids})
            for name, split in self.splits.items()
        }

    @functools.cached_property
    def dev_rows(self) -> list[Row]:
        """As a user's metric gets them: with the file's own columns, and `label`."""
        dev = self.splits["dev"]
        labels = map(self.labels.as_in_file, dev.labels)
        return [row | {"label": label} for row, label in zip(dev.rows, labels, strict=True)]

    @functools.cached_property
    def dev_rows_digest(self) -> str:
        return _digest(self.dev_rows)

    @functools.cached_property
    def varied_dev_rows(self) -> list[Row]:
        """The first dev row of each class."""
        first: dict[str, Row] = {}
        for row, stratum in zip(self.dev_rows, self.labels.strata(self.splits["dev"].labels), strict=True):
            for name in stratum if isinstance(stratum, tuple) else ():
                first.setdefault(name, row)
        return list(first.values())


def read_examples(files: dict[str, Path], reading: Reading) -> Examples:
    """The examples in the files, read anew if they changed. Raises InputError with all their problems."""
    result = _read_examples(tuple((split, path, stamp(path)) for split, path in files.items()), reading)
    if isinstance(result, Examples):
        return result
    raise InputError(*result)


@functools.lru_cache(maxsize=16)
def _read_examples(
    files: tuple[tuple[str, Path, Stamp], ...], reading: Reading
) -> Examples | tuple[Problem, ...]:
    reader = _Reader(reading)
    splits, problems = dict[str, Split](), list[Problem]()
    for name, path, _ in files:
        try:
            splits |= reader.divide(path) if name == WHOLE else {name: reader.read(name, path)}
        except InputError as error:
            problems += error.problems
    if problems:
        return tuple(problems)
    shared = overlap(splits["train"].keys, splits["dev"].keys) if "dev" in splits else []
    return Examples(splits, reader.labels, [*reader.notes, *reader.labels.notes, *shared])


class _Reader:
    """Reads the splits in turn. The first decides the text columns and the labels."""

    def __init__(self, reading: Reading) -> None:
        self._reading, columns = reading, reading.columns
        self._id = columns.id or "id"
        named = (columns.text or "sentence1", *([columns.pair] if columns.pair else []))
        self._choices = (named,) if columns.text or columns.pair else _DEFAULT_TEXTS
        self.labels = labels_of(reading.problem, columns.label)
        self.notes: list[Problem] = []

    def read(self, name: str, path: Path) -> Split:
        columns = self._reading.columns
        other = [self._id] if name == "test" else [columns.label]
        expected = [text for choice in self._choices for text in choice]
        table = read_table(path, expected + other, self._reading.encoding)
        names = next((choice for choice in self._choices if table.has(choice[0])), self._choices[0])
        needed = [*names, *(other if name != "test" or columns.id else [])]
        table.require_columns(needed, NAME_COLUMNS)
        self._choices = (names,)
        if name == "train":
            self.notes += table.unread([*needed, self._id], NAME_COLUMNS)
        labels = [] if name == "test" else self.labels.read(table, is_training=name == "train")
        texts = [tuple(table.text(line, row, one).strip() for one in names) for line, row in table.rows]
        table.raise_problems()
        rows = table.own_rows()
        return Split(texts, labels, self._ids(rows, range(len(rows))) if name == "test" else [], rows)

    def divide(self, path: Path) -> dict[str, Split]:
        """The splits of one file, each in the file's order."""
        whole, splits = self.read("train", path), {}
        for name, part in at_random(
            whole.keys, self._reading.split, self.labels.strata(whole.labels)
        ).items():
            chosen = sorted(part)
            labels = [] if name == "test" else [whole.labels[index] for index in chosen]
            ids = self._ids(whole.rows, chosen) if name == "test" else []
            texts, rows = [whole.texts[index] for index in chosen], [whole.rows[index] for index in chosen]
            splits[name] = Split(texts, labels, ids, rows)
        return splits

    def _ids(self, rows: list[Row], chosen: Sequence[int]) -> list[Any]:
        def given(row: Row) -> Any:
            return next(
                (value for name, value in row.items() if column_key(name) == column_key(self._id)), None
            )

        return [_row_id(given(rows[index]), index) for index in chosen]


def _row_id(value: Any, index: int) -> Any:
    if value is None or value == "":
        return index
    value = value.strip() if isinstance(value, str) else value
    return int(value) if isinstance(value, str) and re.fullmatch(r"0|[1-9]\d{0,17}", value) else value


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]
