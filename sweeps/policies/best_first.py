"""The policy of `prune: auto`: all trials run a fifth of the way and pause, and then the best go first.

Each goes on until it completes or `GapPruner` stops it, so it pauses once at most. That order gives the
pruner a good curve to hold the others against.
"""

import math
from collections.abc import Iterable

import optuna

from ..core.objective import Objective
from ..core.rungs import Rungs, RungScores
from ..core.state import Pruned, Status
from .base import Action
from .cohorts import Cohorts
from .gap_pruner import GapPruner, GapRule
from .pausing import PausingPolicy

_FIRST_PAUSE, _LAST_PAUSE = 20, 50
"""A trial pauses at the first rung that it has between these."""
_SMALL_SWEEP = 9
"""So few trials are a comparison more than a search: the runner-up's final score is part of the answer."""


class BestFirstPolicy(PausingPolicy):
    def __init__(self, rule: GapRule, objective: Objective, name: str, cohorts: Cohorts) -> None:
        self._kept = 2 if cohorts.expected <= _SMALL_SWEEP else 1
        self._gaps = self._make_pruner(objective, rule)
        super().__init__(self._gaps, objective, name, cohorts)
        self._judged: set[str] = set()
        """The trials that ran or waited under this policy, unlike those that had ended before."""

    def _make_pruner(self, objective: Objective, rule: GapRule) -> GapPruner:
        return GapPruner(objective, rule, self._kept)

    def enter(self, trial: str, asked: optuna.Trial | None = None, rate: float | None = None) -> None:
        super().enter(trial, asked)
        self._gaps.enter(self._number(trial), rate)

    def _priority(self, trial: str) -> tuple[bool, float]:
        """Lower runs sooner. A trial that was interrupted before its pause goes first."""
        return max(self._rungs[trial], default=0) >= _FIRST_PAUSE, self._gaps.share_ahead(self._number(trial))

    def judge(
        self, trial: str, scores: RungScores, can_pause: bool, waiting: Iterable[str], has_new: bool
    ) -> Pruned | Action:
        self._judged.add(trial)
        is_at_pause = max(self._rungs[trial], default=0) < _FIRST_PAUSE <= max(scores.rungs) <= _LAST_PAUSE
        if pruned := self.observe(trial, scores):
            return pruned
        if not (can_pause and is_at_pause) or trial in self._spared or self._cohorts.expected <= self._kept:
            return Action.CONTINUE
        return self._give_way(trial, waiting, has_new)

    def choose(self, waiting: Iterable[str], has_new: bool) -> str | None:
        if has_new and not self._cohorts.is_full:
            return None
        return min(waiting, key=self._priority, default=None)

    def beaten(self, waiting: Iterable[str]) -> dict[str, Pruned]:
        """Optuna copies a trial to ask its pruner, so it is asked only where the answer will be yes."""
        beaten = super().beaten(trial for trial in waiting if self._gaps.verdict(self._number(trial)))
        self._judged |= beaten.keys()
        return beaten

    def end(self, trial: str, status: Status) -> None:
        if self._can_win(status) and status.score is not None:
            self._gaps.best_final = min(self._gaps.best_final, self._objective.cost(status.score))
        super().end(trial, status)

    def _wrongly_pruned(self) -> dict[str, Rungs]:
        """Also those that were pruned with a better score than any trial has completed with."""
        cost, best = self._objective.cost, self._gaps.best_final
        return super()._wrongly_pruned() | {
            trial: rungs
            for trial, rungs in self._pruned.items()
            if trial in self._judged and cost(rungs[max(rungs)]) < best < math.inf
        }
