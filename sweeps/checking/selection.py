"""Which cases of a file a check runs."""

import fnmatch
import graphlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import webencodings

from ..core.errors import InputError, Problem, suggest
from ..core.hardware import Hardware
from ..file import layers
from ..planning.source import SweepSource
from .expectations import Expectation, read_expectations


@dataclass(frozen=True)
class Case:
    expectations: dict[str, Expectation]
    needs: list[str]
    """The cases that must have run to their end before it starts."""


def read_cases(written: Mapping[str, Any]) -> tuple[dict[str, Case], list[Problem]]:
    cases, problems = {}, list[Problem]()
    for name, body in written.items():
        expectations, found = read_expectations(name, written)
        needs = body.get("needs") or []
        needs = list(map(str, needs if isinstance(needs, list) else [needs]))
        for unknown in (need for need in needs if need not in written):
            found.append(
                Problem(f"there is no case `{unknown}`", suggest(unknown, written), ("cases", name, "needs"))
            )
        cases[name] = Case(expectations, [need for need in needs if need in written])
        problems += found
    try:
        graphlib.TopologicalSorter({name: case.needs for name, case in cases.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        cause = f"the cases {' -> '.join(cycle)} need each other"
        problems.append(Problem(cause, "Remove one of the `needs`.", ("cases", cycle[0], "needs")))
    return cases, problems


def cases_of(source: SweepSource, hardware: Hardware) -> dict[str, Case]:
    """Raises InputError with the problems of them all."""
    cases, problems = read_cases(layers.named(source.layered(hardware)[0], "cases"))
    if problems:
        source.case_plans(hardware, cases, to_run=False, known=problems)
    return cases


def read_patterns(files: Iterable[Path]) -> list[str]:
    """Separated by lines, commas or spaces. `#` starts a comment."""
    patterns = []
    for file in files:
        try:
            text, _ = webencodings.decode(file.read_bytes(), "utf-8", "strict")
        except (OSError, ValueError) as error:
            cause = f"{file} cannot be read: {getattr(error, 'strerror', None) or error}"
            raise InputError(
                Problem(cause, "Give a text file with a case or a pattern on each line.")
            ) from None
        patterns += re.findall(r"[^\s,;\"']+", re.sub(r"#.*", "", text))
    return patterns


def select(
    cases: Mapping[str, Case], only: Sequence[str] | None, skip: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """The cases to run, and why others are skipped. A case brings those that it depends on."""

    def matching(patterns: Sequence[str]) -> list[str]:
        return [
            name for name in cases if any(name == one or fnmatch.fnmatchcase(name, one) for one in patterns)
        ]

    def depends_on(name: str) -> list[str]:
        return [
            *cases[name].needs,
            *filter(None, (one.other_case for one in cases[name].expectations.values())),
        ]

    for pattern in (pattern for pattern in only or () if not matching([pattern])):
        raise InputError(Problem(f"no case matches `{pattern}`", suggest(pattern, cases)))
    wanted = list(cases) if only is None else matching(only)
    for name in wanted:  # it grows on the way
        wanted += [other for other in dict.fromkeys(depends_on(name)) if other not in wanted]
    skipped = {name: "asked for" for name in matching(skip) if name in wanted}
    for _ in cases:
        for name in (name for name in wanted if name not in skipped):
            if other := next((other for other in depends_on(name) if other in skipped), None):
                skipped[name] = f"it depends on {other}, which is skipped"
    return [name for name in cases if name in wanted and name not in skipped], skipped
