"""Rungs: the shares of a trial's own schedule, in percent, at which trials are compared.

Hooks import this module inside users' scripts, so it must run on Python 3.9, and import nothing else of ours.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Protocol

RUNGS = (5, *range(10, 100, 10))
FEW_RUNGS = (20, 30, 50)
"""Those at which `prune: auto` gains the most from an evaluation."""

Rungs = Mapping[int, float]
"""A trial's scores by rung. A rung that no evaluation fell near is missing."""

_MAX_DISTANCE = 5
_MAX_RELATIVE_DISTANCE = 0.25
_NEGLIGIBLE_SECONDS = 3
_MAX_SHARE_FOR_ALL, _MAX_SHARE_FOR_FEW = 0.05, 0.15
"""Of one evaluation in a training's time. `benchmarks/rung_cost.py` shows where each set stops paying."""


class RungScores(Protocol):
    """What pruning sees of a trial's curve."""

    @property
    def rungs(self) -> Rungs: ...
    @property
    def also_rungs(self) -> Mapping[str, Rungs]:
        """The values of each further objective."""

    @property
    def protected(self) -> Collection[int]:
        """The rungs at which it must not be pruned."""


def rungs_reached(step: int, total: int) -> tuple[int, ...]:
    return tuple(rung for rung in RUNGS if step * 100 >= rung * total)


def rungs_worth_evaluating(evaluation_seconds: float, training_seconds: float) -> tuple[int, ...]:
    """Under `prune: auto`, those at which an evaluation costs less than its pruning can be expected to save.

    >>> [len(rungs_worth_evaluating(*seconds)) for seconds in [(60, 3600), (60, 600), (60, 300), (2, 1)]]
    [10, 3, 0, 10]
    """
    if evaluation_seconds <= max(_NEGLIGIBLE_SECONDS, _MAX_SHARE_FOR_ALL * training_seconds):
        return RUNGS
    return FEW_RUNGS if evaluation_seconds <= _MAX_SHARE_FOR_FEW * training_seconds else ()


def rung_near(step: int, previous: int, total: int) -> int | None:
    """The rung that an evaluation at `step` stands for, given the step of the `previous` one.

    It may fall short of the rung only if the next evaluation would miss the rung by more.

    >>> [rung_near(epoch, epoch - 1, total=8) for epoch in range(1, 9)]
    [10, 20, 40, 50, 60, 70, 90, None]
    >>> [rung_near(step, step - 1, total=100) for step in (14, 19, 20)]
    [None, None, 20]
    """
    at, spacing = 100 * step / total, 100 * (step - previous) / total
    rung = min(RUNGS, key=lambda rung: abs(rung - at))
    is_near = abs(rung - at) <= min(_MAX_DISTANCE, _MAX_RELATIVE_DISTANCE * rung)
    return rung if is_near and (at >= rung or rung - at < spacing / 2) else None
