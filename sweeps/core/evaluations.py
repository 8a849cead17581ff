"""The evaluations that serve pruning: their plan, their timing, and the sample of dev rows that they score.

Hooks import this module inside users' scripts, so it must run on Python 3.9.
"""

from __future__ import annotations

import heapq
import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from .rungs import RUNGS

SAMPLE = "sample/"
"""Goes before the name of a metric that was measured on the sample."""
TIMED_ROWS = 128
"""The first evaluation of a run is timed on a sample of so many rows."""
PARTS = 8
"""A sample is also scored in so many parts, whose differences show its sampling error."""


@dataclass(frozen=True)
class EvaluationPlan:
    """Where trials are evaluated before their end, and on what."""

    rungs: tuple[int, ...] = RUNGS
    rows: int = 0
    """The size of the sample, or 0 for the whole dev set."""


@dataclass(frozen=True)
class Timing:
    """What a trial has measured by its first rung. With it, the trial asks for the `EvaluationPlan`."""

    training: float
    """The seconds that all its steps will take."""
    evaluation: float
    """The seconds that the whole dev set takes."""
    rows: int = 0
    """Those of the dev set, or 0 if its metrics do not work on a sample."""


@dataclass(frozen=True)
class Sample:
    """How the metrics of a report that begin with `SAMPLE` were measured."""

    rows: int
    errors: dict[str, list[float]] = field(default_factory=dict)
    """By metric, a vector whose distance from another model's is the standard error of their difference."""


def sample_of(total: int, rows: int) -> list[int]:
    """The indices of the sample, in a random order. They depend on nothing but the two sizes.

    >>> sample_of(10, 3), sorted(sample_of(2, 3))
    ([3, 7, 5], [0, 1])
    """
    draw = random.Random(0).random  # only this method gives the same numbers in every Python
    return heapq.nsmallest(rows, range(total), key=lambda _: draw())


def errors_of(score: Callable[[int], Mapping[str, float]], rows: int, total: int) -> dict[str, list[float]]:
    """The sampling errors of the metrics on a sample of `rows` of the `total`, as in `Sample.errors`.

    `score` gives the metrics of a part, from 0 on.

    A metric that some part has no finite value for is left out.

    >>> errors = errors_of(lambda part: {"a": part % 2, "b": math.nan}, rows=8, total=64)
    >>> errors
    {'a': [-0.0625, 0.0625, -0.0625, 0.0625, -0.0625, 0.0625, -0.0625, 0.0625]}
    """
    if rows < PARTS:
        return {}
    parts = list(map(score, range(PARTS)))
    scale = math.sqrt((1 - rows / total) / (PARTS * (PARTS - 1)))
    errors = {}
    for name in parts[0]:
        values = [part.get(name, math.nan) for part in parts]
        if math.isfinite(mean := sum(values) / PARTS):
            errors[name] = [float(f"{(value - mean) * scale:.3g}") for value in values]
    return errors
