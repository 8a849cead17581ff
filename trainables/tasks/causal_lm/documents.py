"""Reads the texts of a language model: documents, or prompts with their responses."""

import functools
import random
from pathlib import Path

from sweeps.core.errors import InputError, Problem

from ...data.files import Stamp, read_text, stamp
from ...data.tables import Table, column_key, read_table
from .params import Columns

Document = tuple[str] | tuple[str, str]

_TABLES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_NAME_COLUMNS = "Name your columns like `columns: {text: body}` or `columns: {prompt: q, response: a}`."


def is_table(path: Path) -> bool:
    return path.suffix.lower() in _TABLES


def generated_documents(count: int, seed: int) -> list[Document]:
    """Short stories whose last word is a name from their start."""
    generator = random.Random(seed)
    names, things = ("Ann", "Bo", "Cy", "Dee"), ("cup", "map", "key", "hat", "pen")
    picks = ((*generator.sample(names, 2), generator.choice(things)) for _ in range(count))
    return [(f"{one} gave {two} a {thing}. {two} thanked {one}",) for one, two, thing in picks]


def read_documents(path: Path, columns: Columns, encoding: str | None) -> list[Document]:
    """The rows of a table, or the lines of any other file with their line ends."""
    return _read_documents(path, stamp(path), columns, encoding)


@functools.lru_cache(maxsize=4)
def _read_documents(path: Path, stamp: Stamp, columns: Columns, encoding: str | None) -> list[Document]:
    if not is_table(path):
        text = read_text(path, encoding)
        if not text.strip():
            raise InputError(Problem("the file is empty", "Give it some text.", place=f"{path}:1"))
        return [(line,) for line in text.splitlines(keepends=True)]
    prompts = [columns.prompt] if columns.prompt else ["prompt", "instruction"]
    responses = [columns.response] if columns.response else ["response", "completion", "output"]
    table = read_table(path, [columns.text, *prompts, *responses], encoding)
    table.require_rows()
    prompt, response = (next(filter(table.has, names), None) for names in (prompts, responses))
    if prompt and response:
        documents: list[Document] = [
            (_prompt(table, line, row, prompt), table.text(line, row, response)) for line, row in table.rows
        ]
    elif columns.prompt or columns.response:
        raise InputError(table.lack(responses[0] if prompt else prompts[0], _NAME_COLUMNS))
    elif table.has(columns.text):
        documents = [(table.text(line, row, columns.text),) for line, row in table.rows]
    else:
        raise InputError(table.lack(columns.text, _NAME_COLUMNS))
    table.raise_problems()
    return documents


def _prompt(table: Table, line: int, row: dict[str, object], column: str) -> str:
    text = table.text(line, row, column)
    if column_key(column) != "instruction":
        return text
    return f"{text}\n\n{row['input']}\n\n" if row.get("input") else f"{text}\n\n"
