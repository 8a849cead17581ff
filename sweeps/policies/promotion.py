"""Pause and promote: which trials go on past each cut, and in what order. Pure, and blind to the future.

At a cut, a quota of the trials goes on. A trial is *out* once that many have done better there, and *in* once
too few are still to come to push it out. Until then it is *open*: it waits while there is surer work, and
otherwise runs, so that no gang idles.
"""

import bisect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Cut:
    rung: int
    factor: float
    power: float

    def quota(self, trials: int) -> int:
        """Grows more slowly than the sweep: the more trials there are, the more of them are near the best."""
        return max(2, round(self.factor * trials**self.power))


CUTS: dict[str, tuple[Cut, ...]] = {
    "auto": (Cut(5, 1.2, 0.7), Cut(10, 1.0, 0.6), Cut(20, 1.0, 0.47), Cut(40, 0.5, 0.5)),
    "cautious": (Cut(20, 1.0, 0.8), Cut(50, 1.0, 0.55)),
    "aggressive": (Cut(5, 1.0, 0.6), Cut(10, 0.9, 0.45), Cut(30, 0.6, 0.35)),
}


def planned_share(cuts: Sequence[Cut], trials: int) -> float:
    """Of the whole grid's cost, if all trials cost the same."""
    running, start, total = trials, 0, 0.0
    for cut in cuts:
        total += running * (cut.rung - start)
        running, start = min(running, cut.quota(trials)), cut.rung
    return (total + running * (100 - start)) / 100 / trials


@dataclass(frozen=True)
class Out:
    rung: int
    cost: float
    bar: float
    """The cost of the last trial within the quota."""


@dataclass
class _Entry:
    cohort: int
    """How many trials its own and the earlier cohorts have."""
    costs: dict[int, float] = field(default_factory=dict)


class Promotion:
    """Trials come in cohorts, which bounds the checkpoints that wait. Earlier ones set the bar too."""

    def __init__(self, cuts: Sequence[Cut], expected: int, cohort: int) -> None:
        self._cuts, self._expected, self._cohort = cuts, expected, cohort
        self._ladders: dict[int, list[float]] = {cut.rung: [] for cut in cuts}
        self._alive: dict[str, _Entry] = {}
        self._entered = self._field = 0
        self._to_come: dict[tuple[int, int], int] = {}
        self.waiting: dict[str, None] = {}

    def expect_no_more(self) -> None:
        self._expected = self._field = self._entered
        self._to_come.clear()

    def enter(self, trial: str) -> None:
        self._entered += 1
        if self._entered > self._field:
            self._field = max(self._entered, min(self._expected, self._field + self._cohort))
        self._alive[trial] = _Entry(self._field)
        self._to_come.clear()

    def score(self, trial: str, costs: Mapping[int, float]) -> None:
        """Lower is better."""
        known = self._alive[trial].costs
        for rung, ladder in self._ladders.items():
            if rung in costs and rung not in known:
                known[rung] = costs[rung]
                bisect.insort(ladder, costs[rung])
                self._to_come.clear()

    def end(self, trial: str, counts: bool) -> None:
        """A trial that failed or diverged gives up its places."""
        self.waiting.pop(trial, None)
        costs = self._alive.pop(trial).costs
        self._to_come.clear()
        for rung, cost in () if counts else costs.items():
            self._ladders[rung].remove(cost)

    def standing(self, trial: str) -> Out | Literal["in", "open"]:
        """The latest cut that has decided counts."""
        entry = self._alive[trial]
        reached = [cut for cut in self._cuts if cut.rung in entry.costs]
        for cut in reversed(reached):
            ladder, cost, quota = self._ladders[cut.rung], entry.costs[cut.rung], cut.quota(self._field)
            better = bisect.bisect_left(ladder, cost)
            if better >= quota:
                return Out(cut.rung, cost, ladder[quota - 1])
            if better + self._still_to_come(cut.rung, entry.cohort) < quota:
                return "in" if cut is reached[-1] else "open"
        return "open" if reached else "in"

    def _still_to_come(self, rung: int, cohort: int) -> int:
        if (rung, cohort) not in self._to_come:
            unstarted = max(0, min(cohort, self._field) - self._entered)
            behind = sum(one.cohort <= cohort and rung not in one.costs for one in self._alive.values())
            self._to_come[rung, cohort] = unstarted + behind
        return self._to_come[rung, cohort]

    def beaten(self) -> Iterator[tuple[str, Out]]:
        """The waiting trials that are out."""
        for trial in list(self.waiting) if self._cuts else ():
            if isinstance(standing := self.standing(trial), Out):
                yield trial, standing

    def _place(self, trial: str) -> tuple[int, float]:
        costs = self._alive[trial].costs
        return max(costs.items(), default=(0, math.inf))

    def _urgency(self, trial: str) -> tuple[bool, int, float]:
        return (self.standing(trial) != "in", *self._place(trial))

    def leader(self) -> str | None:
        """The best of the trials that have come furthest."""
        return min(self._alive, key=lambda one: (-self._place(one)[0], self._place(one)[1]), default=None)

    def choose(self, may_run: Callable[[str], bool], has_new: bool) -> str | None:
        """The waiting trial that a free gang should take. None means a new one, if there is one."""
        best = min(filter(may_run, self.waiting), key=self._urgency, default=None)
        has_seat = has_new and self._entered < self._field
        return None if best is None or (has_seat and self.standing(best) != "in") else best

    def should_yield(self, trial: str, may_run: Callable[[str], bool], has_new: bool) -> bool:
        """Whether an open trial's gang has surer work."""
        if has_new and self._entered < self._field:
            return True
        other = self.choose(may_run, has_new)
        return other is not None and self._urgency(other) < self._urgency(trial)
