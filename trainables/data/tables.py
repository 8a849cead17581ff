"""Reads named columns from JSON Lines, a JSON array, CSV, TSV or Parquet, as people really save them."""

import csv
import functools
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweeps.core.errors import InputError, Problem, suggest

from .files import read_text, unpacked_name

JSON_SUFFIXES, DELIMITED_SUFFIXES = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv")
TABLE_SUFFIXES = (*JSON_SUFFIXES, *DELIMITED_SUFFIXES, ".parquet")
MAX_PROBLEMS = 10
_HEADER_LINES = 20
_DELIMITERS = "\t,;|"
_GAP = re.compile(r"[\s\ufeff\u200b,]*")
_ROW_NUMBERS = re.compile(r"|id|idx|index|unnamed:0|indexlevel0")

Row = dict[str, Any]


@functools.lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """Case, spaces and invisible marks do not tell columns apart: `Sentence 1` is `sentence1`."""
    return re.sub(r"[\s_\-\ufeff\u200b]", "", name).casefold()


@dataclass
class Table:
    """The rows of one file, and the problems that have been found in them."""

    path: Path
    columns: list[str] = field(default_factory=list)
    """As the file spells them."""
    header_line: int = 1
    may_lack_header: bool = False
    """The line that was taken for the header has none of the expected names."""
    rows: list[tuple[int, Row]] = field(default_factory=list)
    """Each row's line (in Parquet, its number), and its values by `column_key`."""
    problems: list[Problem] = field(default_factory=list)

    def complain(self, line: int, cause: str, fix: str) -> None:
        place = f"{self.path}:{line}"
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(Problem(cause, fix, place=place))
        elif len(self.problems) == MAX_PROBLEMS:
            self.problems.append(
                Problem("more rows are malformed from here on", "Mend them too.", place=place)
            )

    def raise_problems(self) -> None:
        if self.problems:
            raise InputError(
                *sorted(self.problems, key=lambda problem: int(problem.place.rpartition(":")[2]))
            )

    def require_rows(self) -> None:
        if not self.rows:
            self.complain(self.header_line, "the file has no rows", "Give it a header and at least one row.")
            self.raise_problems()

    def text(self, line: int, row: Row, column: str) -> str:
        """The row's text in that column, which must not be blank."""
        value = row.get(column_key(column))
        text = str(value) if type(value) in (str, int, float) and value == value else ""
        if not text.strip():
            self.complain(line, f"this row has no text in `{column}`", "Fill it in, or remove the row.")
        elif re.search("[\ud800-\udfff]", text):
            self.complain(line, f"`{column}` holds half of a surrogate pair", "Remove the broken \\u escape.")
        return text

    def own_rows(self) -> list[Row]:
        """The rows under the file's own names for its columns."""
        names = {column_key(name): name for name in self.columns}
        return [{names[key]: value for key, value in row.items() if key in names} for _, row in self.rows]

    def has(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.columns)

    def require_columns(self, names: Iterable[str], fix: str) -> None:
        if lacking := [self.lack(name, fix) for name in names if not self.has(name)]:
            raise InputError(*lacking)

    def lack(self, name: str, fix: str) -> Problem:
        fix = f"{suggest(name, self.columns)} {fix}"
        if self.may_lack_header:
            fix += " If this line is a row of data, add a header above it."
        return Problem(f"there is no column `{name}`", fix, place=f"{self.path}:{self.header_line}")

    def unread(self, read: Iterable[str], fix: str) -> list[Problem]:
        """A notice of the columns besides those that were `read`, unless they only number the rows."""
        known = set(map(column_key, read))
        names = [
            f"`{name}`"
            for name in self.columns
            if (key := column_key(name)) not in known and not _ROW_NUMBERS.fullmatch(key)
        ]
        cause = f"Of {self.path.name}, these columns are not read: {', '.join(names)}"
        return [Problem(cause, fix, kind="notice")] if names else []


def read_table(path: Path, expected: Sequence[str], encoding: str | None = None) -> Table:
    """The file's rows. Its content tells its format, and the `expected` names which line is the header."""
    table, suffix = Table(path), unpacked_name(path).suffix
    if suffix == ".parquet":
        _read_parquet(table)
    elif not (text := read_text(path, encoding)).strip():
        raise InputError(Problem("the file is empty", "Give it at least one row.", place=f"{path}:1"))
    elif _is_json(suffix, text):
        _read_json(table, text)
    else:
        _read_delimited(table, text, {column_key(name) for name in expected})
    table.require_rows()
    return table


def _is_json(suffix: str, text: str) -> bool:
    if suffix in DELIMITED_SUFFIXES:
        return bool(re.match(r'\s*\[?\s*\{\s*"', text))
    return suffix in JSON_SUFFIXES or text.lstrip()[0] in "[{"


def _read_parquet(table: Table) -> None:
    import pyarrow.parquet

    try:
        stored = pyarrow.parquet.ParquetFile(table.path).read()
    except (OSError, pyarrow.ArrowException) as error:
        cause = f"this cannot be read as Parquet ({str(error).strip().rstrip('.')})"
        raise InputError(Problem(cause, "Copy or write it again.", place=str(table.path))) from None
    table.columns = stored.column_names
    table.rows = list(enumerate(stored.rename_columns(list(map(column_key, table.columns))).to_pylist(), 1))


def _read_json(table: Table, text: str) -> None:
    keys: dict[str, str] = {}
    for line, value in _json_values(table, text):
        if not isinstance(value, dict):
            table.complain(line, "this row is not a JSON object", 'Write each row as {"column": value, ...}.')
            continue
        for name in value:
            if name not in keys:
                keys[name] = column_key(name)
        table.rows.append((line, {keys[name]: item for name, item in value.items()}))
    table.columns = list(keys)
    table.header_line = table.rows[0][0] if table.rows else 1


def _json_values(table: Table, text: str) -> Iterator[tuple[int, Any]]:
    """The values of JSON Lines, of indented objects one after another, or of one array."""
    decoder = json.JSONDecoder(strict=False)
    start, end = 0, len(text)
    if (opening := re.match(r"\s*\[(?=\s*[{\]])", text)) is not None:
        start, end = opening.end(), len(text.rstrip()) - 1
        if text[end] != "]":
            table.complain(
                text.count("\n", 0, end) + 1, "the array is never closed", "Is the file cut short?"
            )
            end += 1
    line = text.count("\n", 0, start) + 1
    while len(table.problems) <= MAX_PROBLEMS:
        gap = _GAP.match(text, start, end)
        assert gap
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        if start >= end:
            return
        try:
            value, after = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            reason = (
                getattr(error, "msg", "too large or too deep").removesuffix(" at").removesuffix(" starting")
            )
            table.complain(line, f"this row is not valid JSON ({reason})", "Mend the row, or remove it.")
            following = re.compile(r"\n\s*\{").search(text, start)
            after = following.end() - 1 if following else end
        else:
            yield line, value
        line, start = line + text.count("\n", start, after), after


def _read_delimited(table: Table, text: str, expected: set[str]) -> None:
    lines = text.split("\n")
    index, delimiter, header = _find_header(lines[:_HEADER_LINES], expected)
    table.header_line, table.columns = index + 1, [name.strip() for name in header if name.strip()]
    keys = [column_key(name) for name in header]
    table.may_lack_header = expected.isdisjoint(keys)
    for key in sorted(key for key in expected if keys.count(key) > 1):
        table.complain(index + 1, f"the header has `{key}` twice", "Rename one of the two columns.")
    width = max((place + 1 for place, key in enumerate(keys) if key), default=0)
    for line, cells in _records(table, lines, index + 1, delimiter):
        if not any(cell.strip() for cell in cells) or [cell.lstrip("\ufeff") for cell in cells] == header:
            continue
        if any(cell.strip() for cell in cells[width:]) or len(cells) > len(header) + 1:
            fix = f"Put text that holds {delimiter!r} in double quotes."
            table.complain(line, f"this row has {len(cells)} fields, and the header has {width}", fix)
        else:
            table.rows.append((line, dict(zip(keys, cells, strict=False))))


def _find_header(lines: list[str], expected: set[str]) -> tuple[int, str, list[str]]:
    """The line and delimiter that show most of the expected names. Titles and `sep=;` may come before."""
    candidates = [
        (index, delimiter, next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)))
        for index, line in enumerate(lines)
        if line.strip()
        for delimiter in _DELIMITERS
    ] or [(0, ",", [])]

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int, int]:
        index, _, cells = candidate
        return len(expected & set(map(column_key, cells))), len(cells) > 1, -index, len(cells)

    return max(candidates, key=merit)


def _records(table: Table, lines: list[str], first: int, delimiter: str) -> list[tuple[int, list[str]]]:
    """The rows from line index `first` on. TSV comes both quoted, from spreadsheets, and with bare quotes."""
    body = "\n".join(lines[first:])
    csv.field_size_limit(max(csv.field_size_limit(), len(body)))
    spaced = delimiter != "\t" and f"{delimiter} " in lines[first - 1]
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, strict=True, skipinitialspace=spaced)
    records: list[tuple[int, list[str]]] = []
    line = first + 1
    while True:
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if delimiter == "\t":
                break
            fix = 'Close the quote; inside a quoted field, write a quote as "".'
            table.complain(line, f"the quotes of this row do not match ({error})", fix)
        else:
            if cells is None:
                return records
            # Two bare quotes on different lines would otherwise swallow the rows between them.
            if delimiter == "\t" and any("\n" in cell and "\t" in cell for cell in cells):
                break
            records.append((line, cells))
        line = first + 1 + reader.line_num
    return [(number, text.split("\t")) for number, text in enumerate(lines[first:], first + 1)]
