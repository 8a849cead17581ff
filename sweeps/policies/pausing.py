"""What sweep's own pruning policies share: they pause trials, say why they prune, and can take it back."""

import abc
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import optuna
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from ..core.objective import Objective
from ..core.ranking import is_ahead, likely_winner
from ..core.rungs import Rungs, RungScores
from ..core.state import Pruned, Status
from .base import Action, Policy
from .cohorts import Cohorts

PROTECTED = "protected"
"""The user attribute of an Optuna trial that lists the rungs at which it must not be pruned."""


@dataclass(frozen=True)
class Beaten:
    """Costs are scores on a scale where lower is better."""

    rung: int
    cost: float
    threshold: float
    """The highest cost that would have gone on."""


class ExplainingPruner(BasePruner):
    """An Optuna pruner that keeps its reasons, since Optuna's interface has room only for yes or no."""

    def __init__(self, objective: Objective) -> None:
        self._cost = objective.cost
        self.reasons: dict[int, Pruned] = {}
        """By trial number."""

    @abc.abstractmethod
    def judge(self, trial: FrozenTrial, costs: Mapping[int, float]) -> Beaten | None:
        """`costs` are the trial's by rung."""

    @abc.abstractmethod
    def end(self, trial: int, still_counts: bool) -> None:
        """A trial that no longer counts prunes no others."""

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        cost = score = self._cost  # its own inverse
        beaten = self.judge(trial, {rung: cost(value) for rung, value in trial.intermediate_values.items()})
        if beaten:
            self.reasons[trial.number] = Pruned(beaten.rung, score(beaten.cost), score(beaten.threshold))
        return beaten is not None


class PausingPolicy(Policy, abc.ABC):
    """A subclass decides which trial pauses, and which one a free gang takes."""

    pauses = True

    def __init__(self, pruner: ExplainingPruner, objective: Objective, name: str, cohorts: Cohorts) -> None:
        super().__init__(pruner, objective, name)
        self._pruner, self._cohorts = pruner, cohorts
        self._completed: list[Rungs] = []
        self._pruned: dict[str, Rungs] = {}
        self._has_lost_rivals = False

    def enter(self, trial: str, asked: optuna.Trial | None = None, rate: float | None = None) -> None:
        super().enter(trial)
        self._pruned.pop(trial, None)
        self._cohorts.enter()

    def _number(self, trial: str) -> int:
        return self._unfinished[trial].number

    def _verdict(self, trial: str) -> Pruned | None:
        asked = self._unfinished[trial]
        pruned = self._pruner.reasons.pop(asked.number) if asked.should_prune() else None
        return None if trial in self._spared else pruned

    def observe(self, trial: str, scores: RungScores) -> Pruned | None:
        """The pruner is asked once for all new rungs, since a later one overrules an earlier one."""
        self._unfinished[trial].set_user_attr(PROTECTED, list(scores.protected))
        list(self._report(trial, scores.rungs))
        return self._verdict(trial)

    @abc.abstractmethod
    def _priority(self, trial: str) -> tuple[float, ...]:
        """Lower runs sooner."""

    def _give_way(self, trial: str, waiting: Iterable[str], has_new: bool) -> Action:
        """A trial that may pause here does so for a new one of its cohort, or one that comes first."""
        if has_new and not self._cohorts.is_full:
            return Action.PAUSE
        other = self.choose(waiting, has_new)
        return Action.PAUSE if other and self._priority(other) < self._priority(trial) else Action.CONTINUE

    def beaten(self, waiting: Iterable[str]) -> dict[str, Pruned]:
        return {trial: pruned for trial in waiting if (pruned := self._verdict(trial))}

    def expect_no_more(self) -> None:
        self._cohorts.expect_no_more()

    def end(self, trial: str, status: Status) -> None:
        """Only a trial that can win, or that was pruned, still prunes others."""
        is_completed, rungs = self._can_win(status), self._rungs[trial]
        self._pruner.end(self._number(trial), is_completed or bool(status.pruned))
        if is_completed:
            self._completed.append(rungs)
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

    def _wrongly_pruned(self) -> dict[str, Rungs]:
        """Those that no completed trial was ahead of, if the trials that beat them are gone."""
        if self._completed and not self._has_lost_rivals:
            return {}
        return {
            trial: rungs
            for trial, rungs in self._pruned.items()
            if all(
                is_ahead(rungs, other, self._objective) or rungs.keys().isdisjoint(other)
                for other in self._completed
            )
        }

    def rescue(self) -> str | None:
        if self._unfinished:
            return None
        if trial := likely_winner(self._wrongly_pruned(), self._objective):
            del self._pruned[trial]
            self.spare(trial)
        return trial
