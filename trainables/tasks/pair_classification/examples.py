"""Reads and checks the texts and labels of a classifier's data files."""

import functools
import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from sweeps.core.errors import InputError, Problem, counted
from sweeps.core.validation import Section

from ...data.files import Stamp, stamp
from ...data.tables import Table, column_key, read_table

_DEFAULT_TEXTS = (("sentence1", "sentence2"), ("sentence",), ("text",))
_NAME_COLUMNS = "Name your columns like `columns: {text: question1, pair: question2, label: answer}`."
_NO_VALUE = re.compile(r"|nan|-?inf(inity)?|null|#?n/a|#(div/0!|value!|ref!|name\?|num!|null!)")
_MARKS = re.compile(r"[-\u2013\u2014?._]+|\\n|<na>")
_MAX_SHARE_OF_MINUS_ONE = 0.02


class Columns(Section):
    text: str | None = None
    """The column of the first sentence. By default `sentence1`, `sentence` or `text`."""
    pair: str | None = None
    """The column of the second sentence. By default `sentence2`, if `text` is not given."""
    label: str = "label"
    """The column of the label."""
    id: str | None = None
    """The column that names a test row. By default `id`, or else rows are numbered from 0."""


@dataclass
class Split:
    texts: list[tuple[str, ...]] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    ids: list[Any] = field(default_factory=list)


@dataclass
class Examples:
    splits: dict[str, Split]
    labels: list[str]
    """Sorted, as the training file first spells them."""
    notes: list[Problem]

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        """A hash of each split's examples, so that saving a file in another way changes nothing."""
        return {
            name: hashlib.sha256(json.dumps(vars(split)).encode()).hexdigest()[:16]
            for name, split in self.splits.items()
        }


def read_examples(files: dict[str, Path], columns: Columns, encoding: str | None) -> Examples:
    """The examples in the files, read anew if they changed. Raises InputError with all their problems."""
    stamped = tuple((split, path, stamp(path)) for split, path in files.items())
    result = _read_examples(stamped, columns, encoding)
    if isinstance(result, Examples):
        return result
    raise InputError(*result)


@functools.lru_cache(maxsize=16)
def _read_examples(
    files: tuple[tuple[str, Path, Stamp], ...], columns: Columns, encoding: str | None
) -> Examples | tuple[Problem, ...]:
    reader = _Reader(columns, encoding)
    splits, problems = {}, list[Problem]()
    for name, path, _ in files:
        try:
            splits[name] = reader.read(name, path)
        except InputError as error:
            problems += error.problems
    return tuple(problems) or Examples(
        splits, sorted(reader.spellings.values(), key=_label_order), reader.notes
    )


class _Reader:
    """Reads the splits in turn. The first decides the text columns and the labels."""

    def __init__(self, columns: Columns, encoding: str | None) -> None:
        self.spellings: dict[str, str] = {}
        self._columns, self._encoding = columns, encoding
        named = (columns.text or "sentence1", *([columns.pair] if columns.pair else []))
        self._choices = (named,) if columns.text or columns.pair else _DEFAULT_TEXTS
        self._knows_labels = False
        self._training_labels: list[str] = []
        self.notes: list[Problem] = []

    def read(self, name: str, path: Path) -> Split:
        columns = self._columns
        other = [columns.id or "id"] if name == "test" else [columns.label]
        expected = [text for choice in self._choices for text in choice]
        table = read_table(path, expected + other, self._encoding)
        texts = next((choice for choice in self._choices if table.has(choice[0])), self._choices[0])
        needed = [*texts, *(other if name != "test" or columns.id else [])]
        table.require_columns(needed, _NAME_COLUMNS)
        self._choices = (texts,)
        split = Split()
        other_key = column_key(other[0])
        if name == "train":
            self.notes += table.unread([*needed, columns.id or "id"], _NAME_COLUMNS)
            self._training_labels = [_cell(row.get(other_key)) for _, row in table.rows]
        if name != "test":
            self._leave_out_unlabelled(table, other_key)
        for line, row in table.rows:
            split.texts.append(tuple(table.text(line, row, text).strip() for text in texts))
            if name == "test":
                split.ids.append(_row_id(row.get(other_key), len(split.ids)))
            else:
                split.labels.append(self._label(table, line, row.get(other_key), is_training=name == "train"))
        if name == "train" and not table.problems:
            self._knows_labels = True
            self._check_labels(table, split.labels)
        table.raise_problems()
        return split

    def _leave_out_unlabelled(self, table: Table, key: str) -> None:
        labels = [_cell(row.get(key)) for _, row in table.rows]
        for mark in sorted(found := _placeholders(self._training_labels, set(labels))):
            cause = (
                f"`{mark}` stands for no label in {counted(labels.count(mark), 'row')} of {table.path.name}, "
                f"from line {table.rows[labels.index(mark)][0]} on. They are left out"
            )
            self.notes.append(Problem(cause, "If it is a class, give it a name.", kind="note"))
        table.rows = [row for row, label in zip(table.rows, labels, strict=True) if label not in found]
        table.require_rows()

    def _label(self, table: Table, line: int, value: Any, is_training: bool) -> str:
        label = _cell(value)
        key = label.casefold()
        if _NO_VALUE.fullmatch(key):
            table.complain(
                line, f"this row has no `{self._columns.label}`", "Give it one label, or remove the row."
            )
        elif is_training:
            self.spellings.setdefault(key, label)
        elif self._knows_labels and key not in self.spellings:
            if _are_scores(self.spellings):
                raise InputError(self._scores_refusal(table, line))
            known = ", ".join(list(self.spellings.values())[:10])
            table.complain(line, f"the label `{label}` is not in the training data", f"Use one of: {known}.")
        return self.spellings.get(key, label)

    def _check_labels(self, table: Table, labels: list[str]) -> None:
        count, rows = len(self.spellings), len(table.rows)
        if count < 2:
            table.complain(table.header_line, "all rows have the same label", "Training needs at least two.")
        elif count > max(20, rows // 2) and _are_scores(self.spellings):
            raise InputError(self._scores_refusal(table, table.header_line))
        elif _are_scores(self.spellings):
            cause = f"`{self._columns.label}` seems to hold scores. Each of the {count} is taken for a class"
            self.notes.append(Problem(cause, "A near miss then counts as wrong.", kind="note"))
        elif count > max(20, rows // 2):
            cause = (
                f"`{self._columns.label}` has {count} different values in {rows} rows, so it holds no classes"
            )
            table.complain(table.header_line, cause, _NAME_COLUMNS)
        else:
            uses = Counter(labels)
            words = [label for label in uses if _label_order(label)[0]]
            if count - len(words) > 1 and all(uses[word] == 1 for word in words):
                for word in words:  # a slip in one cell would otherwise become a class
                    cause = f"the label `{word}` is in this row alone, and the other labels are numbers"
                    table.complain(table.rows[labels.index(word)][0], cause, "Correct it, or remove the row.")

    def _scores_refusal(self, table: Table, line: int) -> Problem:
        cause = f"`{self._columns.label}` holds scores, which are not classes, and this task only classifies"
        fix = "Round them into a few classes, or sweep a regression script of your own with `command`."
        return Problem(cause, fix, place=f"{table.path}:{line}")


def _cell(value: Any) -> str:
    return "" if isinstance(value, dict | list | None) else label_text(value)


def _row_id(value: Any, index: int) -> Any:
    if value is None or value == "":
        return index
    value = value.strip() if isinstance(value, str) else value
    return int(value) if isinstance(value, str) and re.fullmatch(r"0|[1-9]\d{0,17}", value) else value


def label_text(value: Any) -> str:
    """One spelling for 1, "1", 1.0 and " 1 "."""
    text = (value if isinstance(value, str) else json.dumps(value)).strip().strip("\ufeff\u200b")
    if number := re.fullmatch(r"'?([-+]?\d{1,18}([.,]0+)?)", text):
        return str(int(Decimal(number[1].replace(",", "."))))
    return text


def _label_order(label: str) -> tuple[bool, int, str]:
    is_number = re.fullmatch(r"-?\d{1,18}", label) is not None
    return not is_number, int(label) if is_number else 0, label.casefold()


def _placeholders(training: Sequence[str], labels: Collection[str]) -> set[str]:
    """Which of the `labels` say that a row has none, judging by those of the `training` rows.

    SNLI writes `-` and its copy on the Hub -1. But `-` is a class beside `+`, and so is a common -1.
    """
    classes = {label for label in set(training) if not _MARKS.fullmatch(label.casefold())}
    if len(classes) < 2 or not all(re.search(r"\w", label) for label in classes):
        return set()
    found = {label for label in labels if _MARKS.fullmatch(label.casefold())}
    others = classes - {"-1"}
    is_rare = training.count("-1") < _MAX_SHARE_OF_MINUS_ONE * len(training)
    if "-1" in labels and is_rare and len(others) > 1 and all(map(str.isdecimal, others)):
        found.add("-1")
    return found


def _are_scores(labels: Collection[str]) -> bool:
    """Whether all are numbers, and some of them fractions."""
    numbers = [re.fullmatch(r"[-+]?\d*([.,]\d+)?(e[-+]?\d+)?", label) for label in labels]
    return len(labels) > 2 and all(numbers) and any(number and number[1] for number in numbers)
