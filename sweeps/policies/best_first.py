"""Sweep's own policy: where pausing pays, all trials run a short way, and then the best go first.

Each goes on until it completes or `GapPruner` stops it, so it pauses once at most. That order gives the
pruner a good curve to hold the others against. A trial that proves to have been pruned wrongly runs again.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import optuna

from ..core.rungs import Rungs, RungScores
from ..core.scoring.objective import Objective
from ..core.scoring.ranking import is_ahead, likely_winner
from ..core.state import Pruned, Status
from .base import Action, Policy
from .gap_pruner import ERRORS, PROTECTED, GapPruner
from .names import GapRule

_LAST_PAUSE = 50
_SMALL_SWEEP = 9
"""So few trials are a comparison more than a search: the runner-up's final score is part of the answer."""


@dataclass
class Cohorts:
    """Counts the trials that enter, in cohorts of `size`, up to `expected` in all."""

    expected: int
    size: int
    entered: int = 0
    end: int = 0
    """How many trials the present cohort and the earlier ones have."""

    @property
    def is_full(self) -> bool:
        return self.entered >= self.end

    def enter(self) -> None:
        self.entered += 1
        if self.entered > self.end:
            self.end = max(self.entered, min(self.expected, self.end + self.size))

    def expect_no_more(self) -> None:
        self.expected = self.end = self.entered


class BestFirstPolicy(Policy):
    """Prunes by `GapPruner`, and pauses each trial once so that the most promising go first."""

    pauses = True
    _pruner_class = GapPruner

    def __init__(self, rule: GapRule, objective: Objective, name: str, cohorts: Cohorts) -> None:
        self._kept = 2 if cohorts.expected <= _SMALL_SWEEP else 1
        self._gaps, self._cohorts = self._pruner_class(objective, rule, self._kept), cohorts
        super().__init__(self._gaps, objective, name)
        self._first_pause = rule.first_pause
        self._completed: list[Rungs] = []
        self._pruned: dict[str, Rungs] = {}
        self._has_lost_rivals = False
        self._judged: set[str] = set()
        """The trials that ran or waited under this policy, unlike those that had ended before."""

    def enter(self, trial: str, asked: optuna.Trial | None = None, rate: float | None = None) -> None:
        super().enter(trial)
        self._pruned.pop(trial, None)
        self._cohorts.enter()
        self._gaps.enter(self._number(trial), rate)

    @property
    def _prunable_share(self) -> float:
        """Less one for the first trial, which has none to be held against."""
        return max(0, self._cohorts.expected - self._kept) / (self._cohorts.expected + 1)

    def _number(self, trial: str) -> int:
        return self._unfinished[trial].number

    def _verdict(self, trial: str) -> Pruned | None:
        is_beaten = self._unfinished[trial].should_prune()
        return self._gaps.verdict(self._number(trial)) if is_beaten and trial not in self._spared else None

    def observe(self, trial: str, scores: RungScores) -> Pruned | None:
        """Takes in a trial's scores.

        The pruner is asked once, since a later rung overrules an earlier one.
        """
        self._unfinished[trial].set_user_attr(PROTECTED, list(scores.protected))
        if scores.errors:
            self._unfinished[trial].set_user_attr(ERRORS, dict(scores.errors))
        list(self._report(trial, self._comparable(scores)))
        return self._verdict(trial)

    def _priority(self, trial: str) -> tuple[bool, float]:
        """Lower runs sooner. A trial that was interrupted before its pause goes first."""
        has_paused = max(self._rungs[trial], default=0) >= self._first_pause
        return has_paused, self._gaps.share_ahead(self._number(trial))

    def judge(
        self, trial: str, scores: RungScores, can_pause: bool, waiting: Iterable[str], has_new: bool
    ) -> Pruned | Action:
        """The verdict at a rung.

        A trial that may pause does so for a new one of its cohort, or a better one.
        """
        self._judged.add(trial)
        before = max(self._rungs[trial], default=0)
        if pruned := self.observe(trial, scores):
            return pruned
        is_at_pause = before < self._first_pause <= max(self._rungs[trial], default=0) <= _LAST_PAUSE
        if not (can_pause and is_at_pause) or trial in self._spared or self._cohorts.expected <= self._kept:
            return Action.CONTINUE
        if has_new and not self._cohorts.is_full:
            return Action.PAUSE
        other = self.choose(waiting, has_new)
        return Action.PAUSE if other and self._priority(other) < self._priority(trial) else Action.CONTINUE

    def choose(self, waiting: Iterable[str], has_new: bool) -> str | None:
        if has_new and not self._cohorts.is_full:
            return None
        return min(waiting, key=self._priority, default=None)

    def beaten(self, waiting: Iterable[str]) -> dict[str, Pruned]:
        """The waiting trials that are pruned.

        Optuna copies a trial to ask its pruner, so it is asked only where the answer will be yes.
        """
        likely = (trial for trial in waiting if self._gaps.verdict(self._number(trial)))
        beaten = {trial: pruned for trial in likely if (pruned := self._verdict(trial))}
        self._judged |= beaten.keys()
        return beaten

    def expect_no_more(self) -> None:
        self._cohorts.expect_no_more()

    def end(self, trial: str, status: Status) -> None:
        """Takes in a trial's final state. Only one that can win, or that was pruned, still prunes others."""
        is_completed, rungs = self._can_win(status), self._rungs[trial]
        self._gaps.end(self._number(trial), is_completed or bool(status.pruned))
        if is_completed:
            self._completed.append(rungs)
            if status.compared_score is not None and status.sample_rows == (self._rows or 0):
                final = self._objective.cost(status.compared_score)
                self._gaps.best_final = min(self._gaps.best_final, final)
        elif status.pruned:
            self._pruned[trial] = rungs
        elif rungs:
            self.note_lost_rivals()
        super().end(trial, status)

    def review(self, trials: Mapping[str, Status], rates: Mapping[str, float | None]) -> dict[str, Pruned]:
        super().review(trials, rates)
        return self.beaten(self._unfinished)

    def note_lost_rivals(self) -> None:
        self._has_lost_rivals = True

    def _is_wrongly_pruned(self, trial: str, rungs: Rungs) -> bool:
        """With a better score than any has completed with, or by trials that are gone and left none ahead."""
        objective = self._objective
        if trial in self._judged and objective.cost(rungs[max(rungs)]) < self._gaps.best_final < math.inf:
            return True
        return (self._has_lost_rivals or not self._completed) and all(
            is_ahead(rungs, other, objective) or rungs.keys().isdisjoint(other) for other in self._completed
        )

    def rescue(self) -> str | None:
        if self._unfinished:
            return None
        wronged = {trial: one for trial, one in self._pruned.items() if self._is_wrongly_pruned(trial, one)}
        if trial := likely_winner(wronged, self._objective):
            del self._pruned[trial]
            self.spare(trial)
        return trial
