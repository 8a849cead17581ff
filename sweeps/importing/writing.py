"""Writes an imported sweep as a tidy, commented file."""

import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..core.template import as_argument, join_words, split_words
from ..scripts.job import UNKNOWN

_ORDER = (
    *("workdir", "python", "launcher", "ranks", "params", "space", "where", "search", "objective"),
    *("env", "config", "setup", "before", "command", "after", "cases"),
)
_SET_APART = ("params", "space", "objective", "env", "config", "setup", "command", "cases")
_PLAIN = re.compile(r"(?:[A-Za-z_/]|\.\.?/)[\w./-]*")
_WIDTH = 110


def write_file(script: Path, keys: dict[str, Any], remarks: list[str], guesses_objective: bool) -> str:
    """The text of the sweep file, with the remarks as a comment at its end."""
    name = " ".join(script.name.split())
    lines = [
        f"# Imported from {name}. Look at what is marked REVIEW, and then at `sweep plan`.",
        "# Commands run in this file's folder: keep it where the script was run from, or set `workdir`.",
        "",
        *_section(keys, ""),
    ]
    if guesses_objective:
        guess = "   # REVIEW: the framework's usual metric"
        lines = [line + guess * line.startswith("objective: ") for line in lines]
    if remarks:
        lines += ["", f"# REVIEW what was dropped from {name}, or could not be known from it:"]
        for remark in remarks:
            lines += textwrap.wrap(
                remark, _WIDTH, initial_indent="#   ", subsequent_indent="#     ", break_on_hyphens=False
            )
    return "\n".join([*lines, ""]).replace("\n\n\n", "\n\n")


def _section(keys: dict[str, Any], indent: str) -> Iterator[str]:
    for key in (key for key in _ORDER if keys.get(key)):
        value = keys[key]
        if not indent and key in _SET_APART:
            yield ""
        if key == "command":
            yield from _command(f"{indent}command:", value, indent)
        elif key in ("setup", "before", "after"):
            yield f"{indent}{key}:"
            yield from (line for words in value for line in _command(f"{indent}  -", words, f"{indent}  "))
        elif key == "cases":
            yield "cases:   # REVIEW: give each what it `expect`s, such as {loss: {equals: baseline}}"
            for name, case in value.items():
                yield from (f"  {_flow(name)}:", *_section(case, "    "), "")
        elif key in ("params", "space", "env", "config"):
            yield f"{indent}{key}:"
            for name, item in value.items():
                review = "   # REVIEW: fill it in" if item == UNKNOWN else ""
                yield f"{indent}  {_flow(name)}: {_flow(item)}{review}"
        elif key == "where":
            yield from (f"{indent}where:", *(f"{indent}  - {_flow(rule)}" for rule in value))
        else:
            yield f"{indent}{key}: {_flow(value)}"


def _command(head: str, words: list[str], indent: str) -> Iterator[str]:
    """A flag and its values on each line. What a folded text cannot hold is written as a list of words."""
    if not all(word.isprintable() for word in words) or split_words(join_words(words)) != words:
        yield f"{head} {json.dumps(words, ensure_ascii=False)}"
        return
    groups: list[list[str]] = []
    for word in words:
        is_flag = re.match(r"--?[A-Za-z]", word) and groups != [["python"]]
        groups.append([word]) if is_flag or not groups else groups[-1].append(word)
    yield f"{head} >"
    yield from (f"{indent}  {join_words(group)}" for group in groups)


def _flow(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_flow(name)}: {_flow(item)}' for name, item in value.items())}}}"
    if not isinstance(value, str):
        return "null" if value is None else as_argument(value)
    is_plain = _PLAIN.fullmatch(value) and value.lower() not in ("true", "false", "null")
    return value if is_plain else json.dumps(value, ensure_ascii=False)
