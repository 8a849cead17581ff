"""Rungs: the shares of a trial's own schedule, in percent, at which trials are compared.

Hooks import this module inside users' scripts, so it must run on Python 3.9, and import nothing else of ours.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

RUNGS = (5, *range(10, 100, 10))

Rungs = Mapping[int, float]
"""A trial's scores by rung. A rung that no evaluation fell near is missing."""

_MAX_DISTANCE = 5
_MAX_RELATIVE_DISTANCE = 0.25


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

    @property
    def sample_rows(self) -> int:
        """The size of the sample that these scores are on, or 0 for the whole dev set."""

    @property
    def errors(self) -> Mapping[int, Sequence[float]]:
        """By rung, the objective's vector of `Sample.errors`."""


def reaches_rung(step: int, total: int, rungs: Collection[int] = RUNGS) -> bool:
    """Whether this is the first step at or past one of the rungs."""
    return any((step - 1) * 100 < rung * total <= step * 100 for rung in rungs)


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
