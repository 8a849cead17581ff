"""Reads a classifier's label column: as classes, as lists of them, or as scores."""

import contextlib
import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any, Literal

from sweeps.core.errors import InputError, Problem, counted

from ...data.chats import MalformedChat, listed
from ...data.dividing import Stratum
from ...data.numbers import decimal_marks, readings
from ...data.tables import Table, column_key

ProblemType = Literal["single_label", "multi_label", "regression"]

NAME_COLUMNS = "Name your columns like `columns: {text: question1, pair: question2, label: answer}`."
_NO_VALUE = re.compile(r"|nan|-?inf(inity)?|null|#?n/a|#(div/0!|value!|ref!|name\?|num!|null!)")
_MARKS = re.compile(r"[-\u2013\u2014?._]+|\\n|<na>")
_MAX_SHARE_OF_MINUS_ONE = 0.02
_SEPARATORS = "|;,"


class Labels(ABC):
    """Reads the label column of the training file, and then that of the dev file."""

    def __init__(self, column: str) -> None:
        self.column = column
        self.notes: list[Problem] = []
        self._training_cells: list[Any] = []

    @property
    def names(self) -> list[str]:
        """Those of the model's outputs."""
        return [self.column]

    @property
    def values(self) -> list[Any]:
        """The `names` as the file has them, which in JSON may be numbers."""
        return self.names

    def read(self, table: Table, is_training: bool) -> list[Any]:
        """Each row's label. The table loses the rows that say they have none, and gains the problems."""
        if is_training:
            self._training_cells = self._cells(table)
        self._leave_out_unlabelled(table)
        return self._read(table, is_training)

    @abstractmethod
    def _read(self, table: Table, is_training: bool) -> list[Any]: ...

    @abstractmethod
    def targets(self, labels: Sequence[Any]) -> list[Any]:
        """The labels as the loss takes them."""

    @abstractmethod
    def strata(self, labels: Sequence[Any]) -> list[Stratum]:
        """What a split of one file keeps in proportion."""

    def as_in_file(self, label: Any) -> Any:
        """A row's label in terms of the `values`."""
        return label

    def _cells(self, table: Table) -> list[Any]:
        return [row.get(column_key(self.column)) for _, row in table.rows]

    def _leave_out_unlabelled(self, table: Table) -> None:
        labels = list(map(_cell, self._cells(table)))
        for mark in sorted(found := _placeholders(list(map(_cell, self._training_cells)), set(labels))):
            cause = (
                f"`{mark}` stands for no label in {counted(labels.count(mark), 'row')} of {table.path.name}, "
                f"from line {table.rows[labels.index(mark)][0]} on. They are left out"
            )
            self.notes.append(Problem(cause, "If it is a class, give it a name.", kind="note"))
        table.rows = [row for row, label in zip(table.rows, labels, strict=True) if label not in found]
        table.require_rows()

    def _complain_of_none(self, table: Table, line: int) -> None:
        table.complain(line, f"this row has no `{self.column}`", "Give it one, or remove the row.")

    def _require_variety(self, table: Table, labels: Collection[Any]) -> None:
        if len(labels) < 2:
            table.complain(table.header_line, "all rows have the same label", "Training needs at least two.")


class Classes(Labels):
    """One class a row. Unless that `is_asked` for, a column of scores or of lists is refused."""

    def __init__(self, column: str, is_asked: bool = True) -> None:
        super().__init__(column)
        self._is_asked, self._knows_all = is_asked, False
        self._spellings: dict[str, str] = {}
        self._values: dict[str, Any] = {}

    @property
    def names(self) -> list[str]:
        """Sorted, as the training file first spells them."""
        return sorted(self._spellings.values(), key=_label_order)

    @property
    def values(self) -> list[Any]:
        return [self._values[name] for name in self.names]

    def targets(self, labels: Sequence[Any]) -> list[Any]:
        places = {name: place for place, name in enumerate(self.names)}
        return [places[label] for label in labels]

    def strata(self, labels: Sequence[Any]) -> list[Stratum]:
        return [(label,) for label in labels]

    def as_in_file(self, label: Any) -> Any:
        return self._values[label]

    def _read(self, table: Table, is_training: bool) -> list[Any]:
        cells = list(zip((line for line, _ in table.rows), self._cells(table), strict=True))
        for line, cell in cells:
            if isinstance(cell, list) or (
                not self._is_asked and re.fullmatch(r"\[.*[,'\"].*\]", _cell(cell))
            ):
                raise self._refusal(table, line, "lists of labels", "multi_label")
        labels = [self._class(table, line, cell, is_training) for line, cell in cells]
        if is_training and not table.problems:
            self._knows_all = True
            self._check(table, labels)
        return labels

    def _class(self, table: Table, line: int, cell: Any, is_training: bool) -> str:
        label = _cell(cell)
        key = label.casefold()
        if _NO_VALUE.fullmatch(key):
            self._complain_of_none(table, line)
        elif is_training and key not in self._spellings:
            self._spellings[key], self._values[label] = label, label if isinstance(cell, str) else cell
        elif self._knows_all and key not in self._spellings:
            known = ", ".join(list(self._spellings.values())[:10])
            table.complain(line, f"the label `{label}` is not in the training data", f"Use one of: {known}.")
        return self._spellings.get(key, label)

    def _check(self, table: Table, labels: list[str]) -> None:
        count, rows = len(self._spellings), len(labels)
        is_too_many = count > max(20, rows // 2)
        self._require_variety(table, self._spellings)
        if _are_scores(self._spellings) and (is_too_many or not self._is_asked):
            raise self._refusal(table, table.header_line, "scores", "regression")
        if not self._is_asked and any(_is_made_of(label, self._spellings) for label in self._spellings):
            raise self._refusal(table, table.header_line, "lists of labels", "multi_label")
        if is_too_many:
            cause = f"`{self.column}` has {count} different values in {rows} rows, so it holds no classes"
            fix = f"{NAME_COLUMNS} For numbers or lists, set `params.problem` to regression or multi_label."
            table.complain(table.header_line, cause, fix)
            return
        uses = Counter(labels)
        words = [label for label in uses if _label_order(label)[0]]
        if count - len(words) > 1 and all(uses[word] == 1 for word in words) and not _are_scores(uses):
            for word in words:  # a slip in one cell would otherwise become a class
                cause = f"the label `{word}` is in this row alone, and the other labels are numbers"
                table.complain(table.rows[labels.index(word)][0], cause, "Correct it, or remove the row.")

    def _refusal(self, table: Table, line: int, what: str, problem: ProblemType) -> InputError:
        other = "" if self._is_asked else " If each value is a class of its own, set `problem: single_label`."
        cause = f"`{self.column}` holds {what}, and the task is to choose one class for each row"
        fix = f"Set `problem: {problem}` under `params`.{other}"
        return InputError(Problem(cause, fix, place=f"{table.path}:{line}"))


class LabelLists(Classes):
    """Any number of classes a row: as a list, as text with one of `|;,` between them, or as 0s and 1s."""

    def targets(self, labels: Sequence[Any]) -> list[Any]:
        names = self.names
        return [[int(name in own) for name in names] for own in map(set, labels)]

    def strata(self, labels: Sequence[Any]) -> list[Stratum]:
        """The rarest class of a row counts first."""
        uses = Counter(name for own in labels for name in own)
        return [tuple(sorted(own, key=uses.__getitem__)) for own in labels]

    def as_in_file(self, label: Any) -> Any:
        return [self._values[name] for name in label]

    def _read(self, table: Table, is_training: bool) -> list[Any]:
        if is_training:
            texts = "".join(one for one in self._training_cells if isinstance(one, str))
            self._separator = next((mark for mark in _SEPARATORS if mark in texts), ",")
        lists = [self._listed(cell) for cell in self._cells(table)]
        if is_training:
            self._width = len(lists[0]) if _are_indicators(lists) else 0
            for place in range(self._width):
                self._class(table, table.header_line, place, is_training)
        labels = [
            self._classes(table, line, own, is_training)
            for (line, _), own in zip(table.rows, lists, strict=True)
        ]
        if is_training and not table.problems:
            self._knows_all = True
            self._require_variety(table, self._spellings)
        return labels

    def _listed(self, cell: Any) -> list[Any]:
        if not isinstance(cell, str):
            return cell if isinstance(cell, list) else [cell]
        text = cell.strip()
        if not re.fullmatch(r"(?s)\[.*\]", text):
            return [part for part in text.split(self._separator) if part.strip()]
        if "," not in text:  # as NumPy prints an array
            text = re.sub(r"""('[^']*'|"[^"]*"|\d\.?)\s+(?=['"\d])""", r"\1, ", text)
        with contextlib.suppress(MalformedChat):
            return listed(text)
        return [part for part in text[1:-1].split(self._separator) if part.strip()]

    def _classes(self, table: Table, line: int, cells: list[Any], is_training: bool) -> list[str]:
        if self._width:
            if len(cells) != self._width or not {*map(_cell, cells)} <= {"0", "1"}:
                cause = f"`{self.column}` is not a list of {self._width} zeros and ones, as it is in training"
                table.complain(line, cause, "Mend the row, or remove it.")
            cells = [place for place, cell in enumerate(cells[: self._width]) if _cell(cell) == "1"]
        return sorted({self._class(table, line, cell, is_training) for cell in cells}, key=_label_order)


class Scores(Labels):
    """One number a row, with a decimal point or a decimal comma."""

    def targets(self, labels: Sequence[Any]) -> list[Any]:
        return list(labels)

    def strata(self, labels: Sequence[Any]) -> list[Stratum]:
        return list(labels)

    def _read(self, table: Table, is_training: bool) -> list[Any]:
        cells = self._cells(table)
        marks = decimal_marks(cells) or decimal_marks(self._training_cells)
        scores = [
            self._score(table, line, cell, marks) for (line, _), cell in zip(table.rows, cells, strict=True)
        ]
        if is_training and not table.problems:
            self._require_variety(table, set(scores))
        return scores

    def _score(self, table: Table, line: int, cell: Any, marks: set[str]) -> float:
        """`marks` are the decimal marks that the column is known to use."""
        text, found = _cell(cell), readings(cell)
        if len(set(found.values())) > 1 and (marks or "," not in cell):
            found = {mark: found[mark] for mark in marks or {"."}}
        if _NO_VALUE.fullmatch(text.casefold()):
            self._complain_of_none(table, line)
        elif not found:
            table.complain(line, f"`{self.column}` is `{text}`, which is no number", "Write it like 3.5.")
        elif len(set(found.values())) > 1:
            cause = f"`{self.column}` is `{cell}`, which may be {found['.']:.10g} or {found[',']:.10g}"
            table.complain(line, cause, "Write the column with decimal points, and no marks for thousands.")
        return next(iter(found.values()), 0.0)


def labels_of(problem: ProblemType | None, column: str) -> Labels:
    """The reader for a value of `params.problem`, which is None where the user has given none."""
    if problem == "regression":
        return Scores(column)
    return LabelLists(column) if problem == "multi_label" else Classes(column, is_asked=bool(problem))


def _cell(value: Any) -> str:
    return "" if isinstance(value, dict | list | None) else label_text(value)


def label_text(value: Any) -> str:
    """One spelling for 1, "1", 1.0 and " 1 "."""
    text = (value if isinstance(value, str) else json.dumps(value, default=str)).strip().strip("\ufeff\u200b")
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


def _is_made_of(label: str, labels: Collection[str]) -> bool:
    """Whether it lists others of the `labels`, as `a|b` does."""
    parts = [part.strip() for part in re.split(f"[{_SEPARATORS}]", label)]
    return len(parts) > 1 and all(part in labels for part in parts)


def _are_indicators(lists: Sequence[list[Any]]) -> bool:
    """Whether each row has a 0 or a 1 for every class, as `[0, 1, 1]` does."""
    is_binary = {_cell(cell) for own in lists for cell in own} <= {"0", "1"}
    return is_binary and len(set(map(len, lists))) == 1 and len(lists[0]) > 1
