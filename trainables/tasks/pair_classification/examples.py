"""Reads a classifier's data files into its splits: the texts, the labels and the test rows' ids."""

import functools
import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from sweeps.core.errors import InputError, Problem
from sweeps.core.task import TEST_SPLIT
from sweeps.core.validation import Section

from ...data.dividing import NO_TEST_SPLIT, ROWS_OF_A_REFIT, RowsUsed, at_random, fold_at_random, overlap
from ...data.files import Stamp, stamp
from ...data.splits import WHOLE
from ...data.tables import Row, column_key, read_table
from .labels import NAME_COLUMNS, Labels, ProblemType, labels_of

_DEFAULT_TEXTS = (("sentence1", "sentence2"), ("sentence",), ("text",))
_HELD_OUT = "held out"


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
    evaluate_on: str | None = None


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

    def part(self, indices: Sequence[int]) -> "Split":
        """Those labelled rows, in the order of the file."""
        chosen = sorted(indices)
        texts, labels = [self.texts[index] for index in chosen], [self.labels[index] for index in chosen]
        return Split(texts, labels, [], [self.rows[index] for index in chosen])

    def __add__(self, other: "Split") -> "Split":
        return Split(self.texts + other.texts, self.labels + other.labels, [], self.rows + other.rows)


@dataclass
class Examples:
    """All of a classifier's data."""

    splits: dict[str, Split]
    labels: Labels
    notes: list[Problem]
    is_divided: bool = False
    """Its splits were drawn from one file."""
    held_out: Split | None = None
    """The rows of `evaluate_on`, with their labels."""
    _as_used: dict[RowsUsed, "Examples"] = field(default_factory=dict)

    def as_used(self, used: RowsUsed) -> "Examples":
        """The examples with those as train and dev that a trial uses as such. Raises InputError.

        Folds are of the training file, or of all that one file has besides its test split.
        """
        if used not in self._as_used:
            train, dev = self.splits["train"], self.splits.get("dev")
            notes = overlap(train.keys, dev.keys) if dev and used.needs_dev else []
            if dev and (used.is_refit or (used.folds and self.is_divided)):
                train += dev
            if used.folds:
                train, dev = map(
                    train.part, fold_at_random(train.keys, used, self.labels.strata(train.labels)).values()
                )
            dev = self.held_out or dev or train.part(range(min(len(train.texts), ROWS_OF_A_REFIT)))
            splits = {"train": train, "dev": dev} | {
                name: one for name, one in self.splits.items() if name == "test"
            }
            self._as_used[used] = Examples(splits, self.labels, [*self.notes, *notes])
        return self._as_used[used]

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


def read_examples(files: dict[str, Path], reading: Reading, used: RowsUsed = RowsUsed()) -> Examples:  # noqa: B008
    """The examples in the files, read anew if they changed. Raises InputError with all their problems."""
    if reading.evaluate_on not in (None, TEST_SPLIT):
        files = files | {_HELD_OUT: Path(reading.evaluate_on or "")}
    result = _read_examples(tuple((split, path, stamp(path)) for split, path in files.items()), reading)
    if isinstance(result, Examples):
        return result.as_used(used)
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
            if name == "test" and reading.evaluate_on == TEST_SPLIT:
                splits[_HELD_OUT] = reader.labelled_test(path)
        except InputError as error:
            problems += error.problems
    held_out = splits.pop(_HELD_OUT, None)
    if problems or (reading.evaluate_on and not held_out):
        return tuple(problems or [NO_TEST_SPLIT])
    return Examples(
        splits, reader.labels, [*reader.notes, *reader.labels.notes], files[0][0] == WHOLE, held_out
    )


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
            splits[name] = own = whole.part(part)
            if name == "test":
                splits[name] = replace(own, labels=[], ids=self._ids(whole.rows, sorted(part)))
                splits |= {_HELD_OUT: own} if self._reading.evaluate_on == TEST_SPLIT else {}
        return splits

    def labelled_test(self, path: Path) -> Split:
        try:
            return self.read(_HELD_OUT, path)
        except InputError as error:
            cause = f"{path} cannot be scored without a label in each row"
            raise InputError(replace(NO_TEST_SPLIT, cause=cause), error.problems[0]) from None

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
