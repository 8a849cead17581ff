"""Pause and promote: all trials run a short way and pause, and at each cut a quota of the best go on."""

from collections.abc import Iterable, Mapping

import optuna
from optuna.trial import FrozenTrial

from ..core.objective import Objective
from ..core.rungs import RungScores
from ..core.state import Pruned
from .base import Action
from .cohorts import Cohorts
from .cuts import CUTS
from .halving import Halving
from .pausing import PROTECTED, Beaten, ExplainingPruner, PausingPolicy
from .standings import Standing, Standings

_CAN_PAUSE = "can_pause"
"""A user attribute of an Optuna trial."""


class PromotionPruner(ExplainingPruner):
    """Prunes a trial that is beaten at a cut, or that cannot pause to find out and is in the worse half."""

    def __init__(self, standings: Standings, halving: Halving, objective: Objective) -> None:
        super().__init__(objective)
        self._standings, self._halving = standings, halving

    def judge(self, trial: FrozenTrial, costs: Mapping[int, float]) -> Beaten | None:
        protected = trial.user_attrs.get(PROTECTED, ())
        compared = {rung: cost for rung, cost in costs.items() if rung not in protected}
        self._standings.score(trial.number, compared, max(costs, default=0))
        in_worse_half = self._halving.judge(trial.number, compared)
        standing = self._standings.standing(trial.number)
        if standing is Standing.UNDECIDED and not trial.user_attrs.get(_CAN_PAUSE, True):
            return in_worse_half
        return standing if isinstance(standing, Beaten) else None

    def end(self, trial: int, still_counts: bool) -> None:
        self._standings.end(trial, still_counts)


class PromotionPolicy(PausingPolicy):
    """An undecided trial pauses while a new or promoted one is waiting, and otherwise runs on."""

    def __init__(self, level: str, objective: Objective, name: str, cohorts: Cohorts) -> None:
        self._cuts = {cut.rung for cut in CUTS[level]}
        self._standings = Standings(CUTS[level], cohorts)
        pruner = PromotionPruner(self._standings, Halving(level), objective)
        super().__init__(pruner, objective, name, cohorts)

    def enter(self, trial: str, asked: optuna.Trial | None = None, rate: float | None = None) -> None:
        super().enter(trial, asked)
        self._standings.enter(self._number(trial))

    def _priority(self, trial: str) -> tuple[bool, int, float]:
        return self._standings.priority(self._number(trial))

    def _is_promoted(self, trial: str) -> bool:
        return self._standings.standing(self._number(trial)) is Standing.PROMOTED

    def judge(
        self, trial: str, scores: RungScores, can_pause: bool, waiting: Iterable[str], has_new: bool
    ) -> Pruned | Action:
        is_at_cut = bool(self._cuts & (scores.rungs.keys() - self._rungs[trial].keys() - {*scores.protected}))
        self._unfinished[trial].set_user_attr(_CAN_PAUSE, can_pause)
        if pruned := self.observe(trial, scores):
            return pruned
        if not (can_pause and is_at_cut) or trial in self._spared or self._is_promoted(trial):
            return Action.CONTINUE
        return self._give_way(trial, waiting, has_new)

    def choose(self, waiting: Iterable[str], has_new: bool) -> str | None:
        best = min(waiting, key=self._priority, default=None)
        new_goes_first = has_new and not self._cohorts.is_full
        return None if best is None or (new_goes_first and not self._is_promoted(best)) else best
