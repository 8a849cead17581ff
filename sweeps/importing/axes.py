"""Finds the axes of a loop's trials, from the ways in which their commands differ."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ..core.template import Template
from ..file.settings import MAX_TRIALS
from ..own.search_spaces import MAX_LENGTH, canonical
from ..scripts.job import GIVEN
from .shell import scalar

_MAX_EXCLUSIONS = 100

Spelling = tuple[str, str | None]
"""A word as a template, and what it comes to."""


class Irregular(Exception):
    """The trials are too unlike to be one grid."""


class Axes:
    """Collects a point for each trial. Given a word of each, it finds the one template that serves all."""

    def __init__(self, loops: Sequence[dict[str, str]], taken: Iterable[str]) -> None:
        self._points = [{name: scalar(text) for name, text in one.items()} for one in loops]
        self._taken = {*taken, *GIVEN}
        self._used: set[str] = set()

    def word(self, spellings: Sequence[Spelling], flag: str) -> str:
        templates, texts = zip(*spellings, strict=True)
        if len(set(templates)) == 1:
            self._used |= Template(templates[0]).names({}) if "${" in templates[0] else set()
            return str(templates[0])
        if None in texts:
            raise Irregular
        starts = {text[: text.find("=") + 1] for text in texts}
        start = starts.pop() if len(starts) == 1 else ""
        return f"{start}${{{self.add(start or flag, [scalar(text[len(start) :]) for text in texts])}}}"

    def words(self, lines: Sequence[Sequence[Spelling]]) -> list[str]:
        """The template of a command. Where lengths differ, one stretch becomes an axis of lists."""
        shortest = min(map(len, lines))

        def alike(places: Iterable[int]) -> int:
            def is_alike(place: int) -> bool:
                words = {line[place][0] for line in lines}
                return len(words) == 1 or not any(word.startswith("-") for word in words)

            return len(list(itertools.takewhile(is_alike, places)))

        head = shortest if shortest == max(map(len, lines)) else alike(range(shortest))
        tail = alike(range(-1, head - shortest - 1, -1))
        found: list[str] = []
        for place in (*range(head), None, *range(-tail, 0)):
            if place is not None:
                found.append(self.word([line[place] for line in lines], found[-1] if found else "program"))
            elif any(middles := [[text for _, text in line[head : len(line) - tail]] for line in lines]):
                if any(None in middle for middle in middles):
                    raise Irregular
                found.append(f"${{{self.add('--extra', middles)}}}")
        return found

    def add(self, flag: str, values: list[Any]) -> str:
        """The name of an axis with these values, one for each trial. It is new only if there is none yet."""
        for name in self._points[0]:
            if canonical([point.get(name) for point in self._points]) == canonical(values):
                self._used.add(name)
                return name
        stem = re.sub(r"\W+", "_", flag if "$" not in flag else "").strip("_")
        stem = stem if stem and not stem[0].isdigit() else "value"
        names = (stem if number == 1 else f"{stem}_{number}" for number in itertools.count(1))
        name = next(one for one in names if one not in self._taken and one not in self._points[0])
        for point, value in zip(self._points, values, strict=True):
            point[name] = value
        self._used.add(name)
        return name

    def vary_ranks(self, ranks: list[int]) -> None:
        for point, count in zip(self._points, ranks, strict=True):
            point["parallel.data"] = count
        self._used.add("parallel.data")

    def space(self) -> tuple[dict[str, list[Any]], list[str], int]:
        """The axes, the conditions that leave the combinations which the script has, and their number."""
        names = [name for name in self._points[0] if name in self._used]
        space = {name: _distinct(point[name] for point in self._points) for name in names}
        rows = _distinct([point[name] for name in names] for point in self._points)
        if (size := math.prod(map(len, space.values()))) == len(rows):
            return space, [], size
        if size > MAX_TRIALS:
            raise Irregular
        where, grid = list[str](), list(map(list, itertools.product(*space.values())))
        for pair in itertools.combinations(range(len(names)), 2):
            allowed = _distinct([row[place] for place in pair] for row in rows)
            rule = f"[{', '.join(names[place] for place in pair)}] in {allowed!r}"
            kept = [row for row in grid if [row[place] for place in pair] in allowed]
            if len(kept) < len(grid) and len(rule) <= MAX_LENGTH:
                where, grid = [*where, rule], kept
        exclusions = [f"[{', '.join(names)}] != {row!r}" for row in grid if row not in rows]
        if len(exclusions) > _MAX_EXCLUSIONS or any(len(rule) > MAX_LENGTH for rule in exclusions):
            raise Irregular
        return space, where + exclusions, len(rows)


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({canonical(value): value for value in values}.values())
