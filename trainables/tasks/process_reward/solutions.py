"""Reads `process_reward`'s solutions, with a verdict on each step: `input`/`label` or `input`/`value`."""

import functools
import json
import random
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ...data.files import Stamp, stamp
from ...data.tables import read_table
from ..base import GENERATED
from ..language import Corpus, LanguageParams, existing

Solution = tuple[str, list[int]]
"""The text, and for each placeholder in it the index of a reward token."""


class RewardParams(LanguageParams):
    placeholder: Annotated[str, Field(min_length=1)] = "ки"
    """The text that ends each step of a solution."""
    reward_tokens: Annotated[list[str], Field(min_length=2)] = ["+", "-"]
    """The verdicts on a step. Each must be one token."""


def read_splits(params: RewardParams) -> dict[str, Corpus[Solution]]:
    def read(data: str) -> Corpus[Solution]:
        if data == GENERATED:
            return _generated(params.placeholder, tuple(params.reward_tokens))
        path = existing(data, "data")
        return _read(path, stamp(path), params.encoding, params.placeholder, tuple(params.reward_tokens))

    return params.splits(read)


@functools.lru_cache(maxsize=4)
def _generated(placeholder: str, rewards: tuple[str, ...]) -> Corpus[Solution]:
    """Sums whose steps are right, or end in a guess."""
    generator = random.Random(0)
    solutions = []
    for _ in range(400):
        verdicts = [int(generator.random() < 0.4) for _ in range(generator.randint(1, 4))]
        terms = [(generator.randint(1, 4), generator.randint(1, 4)) for _ in verdicts]
        steps = (
            f"{a}+{b}={'?' if bad else a + b} {placeholder}"
            for (a, b), bad in zip(terms, verdicts, strict=True)
        )
        solutions.append(("\n".join(steps), verdicts))
    rows = [{"input": text, "value": [rewards[one] for one in verdicts]} for text, verdicts in solutions]
    return Corpus(GENERATED, solutions, rows)


@functools.lru_cache(maxsize=4)
def _read(
    path: Path, stamp: Stamp, encoding: str | None, placeholder: str, rewards: tuple[str, ...]
) -> Corpus[Solution]:
    table = read_table(path, ["input", "label", "value"], encoding)
    column = "value" if table.has("value") else "label"
    table.require_columns(["input", column], "The file needs `input`, with `label` or `value`.")
    solutions = []
    for line, row in table.rows:
        text = table.text(line, row, "input").strip()
        pieces = text.split(placeholder)
        given = _listed(row.get(column)) if column == "value" else _spliced(pieces, row.get(column), rewards)
        if text and len(pieces) == 1:
            table.complain(
                line, f"`input` has no `{placeholder}`", "End each step with it, or set `placeholder`."
            )
        elif len(given) != len(pieces) - 1 or not all(verdict in rewards for verdict in given):
            cause = f"`{column}` does not give {' or '.join(rewards)} for each of the {len(pieces) - 1} steps"
            table.complain(line, cause, "Mend the row, or set `reward_tokens`.")
        else:
            solutions.append((text, [rewards.index(verdict) for verdict in given]))
    table.raise_problems()
    notices = table.unread(["input", column], "The task reads `input`, and `value` or else `label`.")
    return Corpus(str(path), solutions, table.own_rows(), True, notices)


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):  # a list in a cell of a CSV file
        try:
            value = json.loads(value.replace("'", '"'))
        except ValueError:
            value = value.replace(",", " ").split()
    return value if isinstance(value, list) else []


def _spliced(pieces: list[str], label: Any, rewards: tuple[str, ...]) -> list[str]:
    """The verdicts of a label, which is the input with a reward token in place of each placeholder."""
    verdict = f"({'|'.join(map(re.escape, rewards))})"
    match = (
        re.fullmatch(verdict.join(map(re.escape, pieces)), label.strip()) if isinstance(label, str) else None
    )
    return list(match.groups()) if match else []
