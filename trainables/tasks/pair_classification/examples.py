"""Finds the files of a data set, and reads and checks their examples."""

import functools
import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from sweeps.core.errors import InputError, Problem

from ...data.files import Stamp, stamp
from ...data.tables import Table, column_key, read_table
from .params import Columns, DataFiles

_KEY = ("params", "data")
_STEMS = {"train": ("train",), "dev": ("dev", "validation", "valid", "val"), "test": ("test",)}
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt")
_DEFAULT_TEXTS = (("sentence1", "sentence2"), ("sentence",), ("text",))
_NAME_COLUMNS = "Name your columns like `columns: {text: question1, pair: question2, label: answer}`."
_NO_VALUE = re.compile(r"|nan|-?inf(inity)?|null|#?n/a|#(div/0!|value!|ref!|name\?|num!|null!)")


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

    @functools.cached_property
    def digests(self) -> dict[str, str]:
        """By split. They are of the examples, so saving a file in another way changes nothing."""
        return {
            name: hashlib.sha256(json.dumps(vars(split)).encode()).hexdigest()[:16]
            for name, split in self.splits.items()
        }


def find_files(data: str | DataFiles) -> dict[str, Path]:
    """The file of each split. Raises InputError."""
    if isinstance(data, DataFiles):
        files = {split: Path(path) for split, path in data.model_dump(exclude_none=True).items()}
        problems = [
            Problem(
                f"the data file {path} does not exist", "Correct the path.", (*_KEY, split), kind="absent"
            )
            for split, path in files.items()
            if not path.is_file()
        ]
        if problems:
            raise InputError(*problems)
        return files
    folder = Path(data)
    if folder.is_file():
        fix = "Give its folder, or name the files: `data: {train: FILE, dev: FILE}`."
        raise InputError(
            Problem(f"{folder} is one file, and a training and a dev file are needed", fix, _KEY)
        )
    if not folder.is_dir():
        fix = "Give a folder with train and dev files, `{train: FILE, dev: FILE}`, `afqmc` or `generated`."
        raise InputError(Problem(f"the data folder {folder} does not exist", fix, _KEY, kind="absent"))
    entries = [entry for entry in sorted(folder.iterdir()) if entry.suffix.lower() in _SUFFIXES]
    files, problems = {}, []
    for split, stems in _STEMS.items():
        found = [entry for entry in entries if entry.stem.lower() in stems]
        if len(found) > 1:
            cause = f"{folder} has several {split} files: {', '.join(entry.name for entry in found)}"
            problems.append(Problem(cause, "Name the files: `data: {train: FILE, dev: FILE}`.", _KEY))
        elif found:
            files[split] = found[0]
        elif split != "test":
            fix = f"Add {split}.jsonl, .csv or .tsv, or name the files: `data: {{train: FILE, dev: FILE}}`."
            problems.append(Problem(f"{folder} has no {split} file", fix, _KEY, kind="absent"))
    if problems:
        raise InputError(*problems)
    return files


def label_text(value: Any) -> str:
    """One spelling for 1, "1", 1.0 and " 1 "."""
    text = (value if isinstance(value, str) else json.dumps(value)).strip().strip("\ufeff\u200b")
    if number := re.fullmatch(r"'?([-+]?\d{1,18}([.,]0+)?)", text):
        return str(int(Decimal(number[1].replace(",", "."))))
    return text


def read_examples(files: dict[str, Path], columns: Columns, encoding: str | None) -> Examples:
    """Raises InputError with the problems of all the files. Reads them again only when they change."""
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
    return tuple(problems) or Examples(splits, sorted(reader.spellings.values(), key=_label_order))


def _label_order(label: str) -> tuple[bool, int, str]:
    is_number = re.fullmatch(r"-?\d{1,18}", label) is not None
    return not is_number, int(label) if is_number else 0, label.casefold()


class _Reader:
    """Reads the splits in turn. The first decides the text columns and the labels."""

    def __init__(self, columns: Columns, encoding: str | None) -> None:
        self.spellings: dict[str, str] = {}
        self._columns, self._encoding = columns, encoding
        named = (columns.text or "sentence1", *([columns.pair] if columns.pair else []))
        self._choices = (named,) if columns.text or columns.pair else _DEFAULT_TEXTS
        self._knows_labels = False

    def read(self, name: str, path: Path) -> Split:
        columns = self._columns
        other = [columns.id or "id"] if name == "test" else [columns.label]
        table = read_table(
            path, [*(text for choice in self._choices for text in choice), *other], self._encoding
        )
        table.require_rows()
        texts = next((choice for choice in self._choices if table.has(choice[0])), self._choices[0])
        needed = [*texts, *(other if name != "test" or columns.id else [])]
        if lacking := [table.lack(column, _NAME_COLUMNS) for column in needed if not table.has(column)]:
            raise InputError(*lacking)
        self._choices = (texts,)
        split = Split()
        other_key = column_key(other[0])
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

    def _label(self, table: Table, line: int, value: Any, is_training: bool) -> str:
        label = "" if isinstance(value, dict | list | None) else label_text(value)
        key = label.casefold()
        if _NO_VALUE.fullmatch(key):
            table.complain(
                line, f"this row has no `{self._columns.label}`", "Give it one label, or remove the row."
            )
        elif is_training:
            self.spellings.setdefault(key, label)
        elif self._knows_labels and key not in self.spellings:
            known = ", ".join(list(self.spellings.values())[:10])
            table.complain(line, f"the label `{label}` is not in the training data", f"Use one of: {known}.")
        return self.spellings.get(key, label)

    def _check_labels(self, table: Table, labels: list[str]) -> None:
        count, rows = len(self.spellings), len(table.rows)
        if count < 2:
            table.complain(table.header_line, "all rows have the same label", "Training needs at least two.")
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


def _row_id(value: Any, index: int) -> Any:
    if value is None or value == "":
        return index
    value = value.strip() if isinstance(value, str) else value
    return int(value) if isinstance(value, str) and re.fullmatch(r"0|[1-9]\d{0,17}", value) else value
