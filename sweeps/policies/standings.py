"""Where each trial stands at the cuts of pause and promote. It sees only the past of each curve.

At a cut, a quota of the trials goes on. A trial is *beaten* once that many have done better there, and
*promoted* once too few are still to come to beat it. Until then it is *undecided*.
"""

import bisect
import enum
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from .cohorts import Cohorts
from .cuts import Cut
from .pausing import Beaten


class Standing(enum.Enum):
    PROMOTED = enum.auto()
    UNDECIDED = enum.auto()


@dataclass
class _Entry:
    cohort_end: int
    """How many trials its own and the earlier cohorts have."""
    costs: dict[int, float] = field(default_factory=dict)
    """At the cuts that it has a score at."""
    last_rung: int = 0


class Standings:
    """Trials are known by their Optuna numbers. Each is held against its own cohort and the earlier ones."""

    def __init__(self, cuts: Sequence[Cut], cohorts: Cohorts) -> None:
        self._cuts, self._cohorts = cuts, cohorts
        self._costs_at_rung: dict[int, list[float]] = {cut.rung: [] for cut in cuts}
        self._unfinished: dict[int, _Entry] = {}
        self._behind: dict[tuple[int, int], int] = {}

    def enter(self, trial: int) -> None:
        """For the trial that the cohorts have just counted."""
        self._unfinished[trial] = _Entry(self._cohorts.end)
        self._behind.clear()

    def score(self, trial: int, costs: Mapping[int, float], last_rung: int) -> None:
        """The trial is past each cut up to `last_rung`, also where it has no cost."""
        entry = self._unfinished[trial]
        known = entry.costs
        if last_rung > entry.last_rung:
            entry.last_rung = last_rung
            self._behind.clear()
        for rung, at_rung in self._costs_at_rung.items():
            if rung in costs and rung not in known:
                known[rung] = costs[rung]
                bisect.insort(at_rung, costs[rung])

    def end(self, trial: int, still_counts: bool) -> None:
        """A trial that no longer counts gives up its places."""
        costs = self._unfinished.pop(trial).costs
        self._behind.clear()
        for rung, cost in () if still_counts else costs.items():
            self._costs_at_rung[rung].remove(cost)

    def standing(self, trial: int) -> Beaten | Standing:
        """The latest cut that has decided counts."""
        entry = self._unfinished[trial]
        reached = [cut for cut in self._cuts if cut.rung in entry.costs]
        for cut in reversed(reached):
            at_rung, cost = self._costs_at_rung[cut.rung], entry.costs[cut.rung]
            better, quota = bisect.bisect_left(at_rung, cost), cut.quota(self._cohorts.end)
            if better >= quota:
                return Beaten(cut.rung, cost, at_rung[quota - 1])
            if better + self._still_to_come(cut.rung, entry.cohort_end) < quota:
                return Standing.PROMOTED if cut is reached[-1] else Standing.UNDECIDED
        return Standing.UNDECIDED if reached else Standing.PROMOTED

    def _still_to_come(self, rung: int, cohort_end: int) -> int:
        if (rung, cohort_end) not in self._behind:
            self._behind[rung, cohort_end] = sum(
                one.cohort_end <= cohort_end and one.last_rung < rung for one in self._unfinished.values()
            )
        unstarted = max(0, min(cohort_end, self._cohorts.end) - self._cohorts.entered)
        return unstarted + self._behind[rung, cohort_end]

    def priority(self, trial: int) -> tuple[bool, int, float]:
        """Lower runs sooner: promoted trials, then those at the earliest cut, then the best there."""
        last_cut = max(self._unfinished[trial].costs.items(), default=(0, math.inf))
        return (self.standing(trial) is not Standing.PROMOTED, *last_cut)
