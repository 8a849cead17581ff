"""The policy of a sweep with requirements or further objectives.

Trials pause and go on as under `prune: auto`, and the gap that a trial may make up is measured in the same
way. But it is the gap to a completed, feasible trial that is no worse in any further objective, and a trial's
place among the others does not count against it.
"""

import math

from ..core.rungs import RungScores
from ..core.scoring.objective import Objective
from ..core.state import Pruned, Status
from .best_first import BestFirstPolicy, Cohorts
from .gap_pruner import GapPruner
from .names import GapRule
from .rivals import Rivals


class DominancePruner(GapPruner):
    """A `GapPruner` that holds a trial only against the rivals which dominate it."""

    def __init__(self, objective: Objective, rule: GapRule, kept: int) -> None:
        super().__init__(objective, rule, kept)
        self.rivals = Rivals(objective)
        self.scores: dict[int, Status] = {}
        """The rungs of each unfinished trial. Optuna's own trials have room for one objective."""

    def _threshold(self, trial: int, rung: int) -> float:
        scores = self.scores[trial]
        if len(self.rivals.ahead(scores, rung)) < self._kept:
            return math.inf
        rivals = self.rivals.dominating(scores, rung)
        return min(
            (self._in_reach(trial, one.costs, one.errors, one.final, 0) for one in rivals), default=math.inf
        )

    def end(self, trial: int, still_counts: bool) -> None:
        self.scores.pop(trial, None)
        super().end(trial, still_counts)


class DominancePolicy(BestFirstPolicy):
    """`BestFirstPolicy` with a `DominancePruner`."""

    _pruner_class = DominancePruner
    _gaps: DominancePruner

    def __init__(self, rule: GapRule, objective: Objective, name: str, cohorts: Cohorts) -> None:
        super().__init__(rule, objective, name, cohorts)
        self._rivals = self._gaps.rivals

    def observe(self, trial: str, scores: RungScores) -> Pruned | None:
        """Takes in a trial's scores. One that starts again after a fault keeps the values that it had."""
        known = self._gaps.scores.setdefault(self._number(trial), Status())
        known.rungs = {**self._comparable(scores), **known.rungs}
        for name, values in scores.also_rungs.items():
            known.also_rungs[name] = {**values, **known.also_rungs.get(name, {})}
        return super().observe(trial, scores)
