"""Pause and promote: all trials run a short way and pause, and at each cut the best go on."""

from collections.abc import Iterable, Mapping

import optuna
from optuna.pruners import BasePruner
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial

from ..core.objective import Objective
from ..core.ranking import is_ahead, likely_winner
from ..core.rungs import Rungs, RungScores
from ..core.state import Pruned, Status, TrialState
from .base import Action, Policy
from .cuts import CUTS
from .halving import Halving
from .standings import Beaten, Standing, Standings

_CAN_PAUSE, _PROTECTED = "can_pause", "protected"
"""The user attributes of an Optuna trial."""


class PromotionPruner(BasePruner):
    """Prunes a trial that is beaten at a cut, or that cannot pause to find out and is in the worse half."""

    def __init__(self, standings: Standings, halving: Halving, objective: Objective) -> None:
        self._standings, self._halving, self._cost = standings, halving, objective.cost
        self.reasons: dict[int, Pruned] = {}
        """By trial number. Optuna's interface has room only for yes or no."""

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        values, protected = trial.intermediate_values, trial.user_attrs.get(_PROTECTED, ())
        costs = {rung: self._cost(value) for rung, value in values.items() if rung not in protected}
        self._standings.score(trial.number, costs, max(values, default=0))
        in_worse_half = self._halving.judge(trial.number, costs)
        standing = self._standings.standing(trial.number)
        if standing is Standing.UNDECIDED and not trial.user_attrs.get(_CAN_PAUSE, True):
            standing = in_worse_half or standing
        if isinstance(standing, Beaten):
            score = self._cost  # its own inverse
            self.reasons[trial.number] = Pruned(
                standing.rung, score(standing.cost), score(standing.threshold)
            )
        return isinstance(standing, Beaten)


class PromotionPolicy(Policy):
    """An undecided trial pauses while a new or promoted one is waiting, and otherwise runs on."""

    pauses = True

    def __init__(
        self,
        level: str,
        objective: Objective,
        sampler: BaseSampler | None,
        name: str,
        expected: int,
        cohort: int,
    ) -> None:
        self._cuts = {cut.rung for cut in CUTS[level]}
        self._standings = Standings(CUTS[level], expected, cohort)
        self._pruner = PromotionPruner(self._standings, Halving(level), objective)
        super().__init__(self._pruner, objective, sampler, name)
        self._completed: list[Rungs] = []
        self._pruned: dict[str, Rungs] = {}
        self._has_lost_rivals = False

    def enter(self, trial: str, asked: optuna.Trial | None = None) -> None:
        super().enter(trial, asked)
        self._standings.enter(self._unfinished[trial].number)

    def _verdict(self, trial: str) -> Pruned | None:
        asked = self._unfinished[trial]
        pruned = self._pruner.reasons.pop(asked.number) if asked.should_prune() else None
        return None if trial in self._spared else pruned

    def _priority(self, trial: str) -> tuple[bool, int, float]:
        return self._standings.priority(self._unfinished[trial].number)

    def _is_promoted(self, trial: str) -> bool:
        return self._standings.standing(self._unfinished[trial].number) is Standing.PROMOTED

    def observe(self, trial: str, scores: RungScores) -> Pruned | None:
        """The pruner is asked once for all new rungs, since a later cut overrules an earlier one."""
        self._unfinished[trial].set_user_attr(_PROTECTED, list(scores.protected))
        list(self._report(trial, scores.rungs))
        return self._verdict(trial)

    def judge(
        self, trial: str, scores: RungScores, can_pause: bool, waiting: Iterable[str], has_new: bool
    ) -> Pruned | Action:
        is_at_cut = bool(self._cuts & (scores.rungs.keys() - self._rungs[trial].keys() - {*scores.protected}))
        self._unfinished[trial].set_user_attr(_CAN_PAUSE, can_pause)
        if pruned := self.observe(trial, scores):
            return pruned
        if not (can_pause and is_at_cut) or trial in self._spared or self._is_promoted(trial):
            return Action.CONTINUE
        if has_new and not self._standings.is_cohort_full:
            return Action.PAUSE
        other = self.choose(waiting, has_new)
        return Action.PAUSE if other and self._priority(other) < self._priority(trial) else Action.CONTINUE

    def choose(self, waiting: Iterable[str], has_new: bool) -> str | None:
        best = min(waiting, key=self._priority, default=None)
        new_goes_first = has_new and not self._standings.is_cohort_full
        return None if best is None or (new_goes_first and not self._is_promoted(best)) else best

    def beaten(self, waiting: Iterable[str]) -> dict[str, Pruned]:
        return {trial: pruned for trial in waiting if (pruned := self._verdict(trial))}

    def expect_no_more(self) -> None:
        self._standings.expect_no_more()

    def end(self, trial: str, status: Status) -> None:
        """A trial that failed, diverged or was stopped by the user no longer prunes others."""
        is_completed, rungs = status.state is TrialState.COMPLETED, self._rungs[trial]
        self._standings.end(self._unfinished[trial].number, is_completed or bool(status.pruned))
        if is_completed:
            self._completed.append(rungs)
        elif status.pruned:
            self._pruned[trial] = rungs
        elif rungs:
            self.note_lost_rivals()
        super().end(trial, status)

    def review(self, trials: Mapping[str, Status]) -> dict[str, Pruned]:
        super().review(trials)
        return self.beaten(self._unfinished)

    def note_lost_rivals(self) -> None:
        self._has_lost_rivals = True

    def rescue(self) -> str | None:
        """The best pruned trial that no completed one was ahead of, if those that beat it are gone."""
        if self._unfinished or (self._completed and not self._has_lost_rivals):
            return None
        ahead = {
            trial: rungs
            for trial, rungs in self._pruned.items()
            if all(
                is_ahead(rungs, other, self._objective) or rungs.keys().isdisjoint(other)
                for other in self._completed
            )
        }
        if trial := likely_winner(ahead, self._objective):
            del self._pruned[trial]
            self.spare(trial)
        return trial
