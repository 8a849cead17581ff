"""Sweep's own pruner: a trial stops when it is further behind than it can be expected to make up.

Its gap is to the best value that any trial had at the same rung. What it may make up is taken from how fast
it is still improving, and from how noisy the two curves are. So a curve that has levelled off behind the
others stops early, and one that is still moving is kept for as long as the order may change. One that would
win at its present pace always goes on.

Early on, a curve has too few scores to tell a pause from an end: a classifier under a high rate often stalls
near a fifth of its schedule, and then wins. So up to there, a trial is taken to be as fast as the median one.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import optuna
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from ..core.scoring.objective import Objective
from ..core.scoring.outlook import gain_at_pace, noise
from ..core.scoring.protection import LAST_PLATEAU_RUNG
from ..core.state import Pruned
from .names import GapRule

PROTECTED, ERRORS = "protected", "errors"
"""User attributes of an Optuna trial, which hold those members of its `RungScores`."""

_LAST_EARLY_RUNG, _LAST_RUNG = 20, 80


@dataclass
class _Curve:
    """Costs are scores on a scale where lower is better."""

    rate: float | None
    costs: dict[int, float] = field(default_factory=dict)
    compared: list[int] = field(default_factory=list)
    """The rungs at which it was not protected."""
    early_gains: dict[int, float] = field(default_factory=dict)
    """What it would have gained at its pace, at the early ones of those."""
    errors: Mapping[int, Sequence[float]] = field(default_factory=dict)


class GapPruner(BasePruner):
    """An Optuna pruner that also says why, in `verdict`. Trials are known by their Optuna numbers.

    Running and pruned ones count as rivals too. The best `kept` at a rung always go on.
    """

    def __init__(self, objective: Objective, rule: GapRule, kept: int) -> None:
        self._cost, self._rule, self._kept = objective.cost, rule, kept
        self._curves: dict[int, _Curve] = {}
        self._at_rung: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
        """Costs with their trials, in order."""
        self._early_gains: defaultdict[int, list[float]] = defaultdict(list)
        """Of all trials, in order."""
        self.best_final = math.inf
        """The lowest cost that a trial has completed with."""

    def enter(self, trial: int, rate: float | None) -> None:
        self._curves[trial] = _Curve(rate)

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        costs = {rung: self._cost(value) for rung, value in trial.intermediate_values.items()}
        self._add(trial.number, costs, trial.user_attrs.get(PROTECTED, ()))
        self._curves[trial.number].errors = trial.user_attrs.get(ERRORS, {})
        return self.verdict(trial.number) is not None

    def _add(self, trial: int, costs: Mapping[int, float], protected: Collection[int]) -> None:
        curve = self._curves[trial]
        for rung in sorted(costs.keys() - curve.costs.keys()):
            curve.costs[rung] = costs[rung]
            if rung not in protected:
                curve.compared.append(rung)
                bisect.insort(self._at_rung[rung], (costs[rung], trial))
                if rung <= _LAST_EARLY_RUNG and len(curve.costs) > 1:
                    curve.early_gains[rung] = gain_at_pace(curve.costs)
                    bisect.insort(self._early_gains[rung], curve.early_gains[rung])

    def end(self, trial: int, still_counts: bool) -> None:
        """Notes that a trial has ended. One that no longer counts prunes no others."""
        if still_counts:
            return
        curve = self._curves[trial]
        for rung in curve.compared:
            self._at_rung[rung].remove((curve.costs[rung], trial))
        for rung, gain in curve.early_gains.items():
            self._early_gains[rung].remove(gain)

    def share_ahead(self, trial: int) -> float:
        """The share of the trials at its latest rung that did better there.

        Two more are counted than there are, so that a last place among few says less than among many.
        """
        curve = self._curves[trial]
        if not curve.compared:
            return 0.0
        at_rung = self._at_rung[curve.compared[-1]]
        return bisect.bisect_left(at_rung, (curve.costs[curve.compared[-1]], -1)) / (len(at_rung) + 2)

    def verdict(self, trial: int) -> Pruned | None:
        """Why a trial is pruned, if it is, by the scores that it had when it was last judged."""
        curve = self._curves[trial]
        rung = max(curve.costs, default=0)
        rule = self._rule
        if not (rule.first_rung <= rung <= _LAST_RUNG and len(curve.costs) > 1 and rung in curve.compared):
            return None
        cost, threshold = curve.costs[rung], self._threshold(trial, rung)
        if cost <= threshold or self._is_yet_to_learn(trial, rung):
            return None
        return Pruned(rung, self._cost(cost), self._cost(threshold))  # `cost` is its own inverse

    def _threshold(self, trial: int, rung: int) -> float:
        """The highest cost that goes on."""
        best, leader = self._at_rung[rung][0]
        final = best if self.best_final == math.inf else self.best_final
        ahead = self._curves[leader]
        in_reach = self._in_reach(trial, ahead.costs, ahead.errors, final, self.share_ahead(trial))
        return max(in_reach, self._at_rung[rung][: self._kept][-1][0])

    def _in_reach(
        self,
        trial: int,
        leader: Mapping[int, float],
        leaders_errors: Mapping[int, Sequence[float]],
        final: float,
        share_ahead: float,
    ) -> float:
        """The highest cost at its last rung from which it may catch up with the `leader`, or beat `final`."""
        costs, rule = self._curves[trial].costs, self._rule
        rung, gain, setback = max(costs), gain_at_pace(costs), max(noise(costs), noise(leader))
        allowance = rule.pace * max(gain, self._median_gain(rung)) + rule.noise * setback
        own, other = self._curves[trial].errors.get(rung), leaders_errors.get(rung)
        error = rule.error * math.dist(own, other) if own and other else 0
        return max(leader[rung] + allowance * (1 - share_ahead) + error, final + min(1, rule.pace) * gain)

    def _median_gain(self, rung: int) -> float:
        """The lower one of an even number, and 0 after the early rungs."""
        gains = self._early_gains[rung]
        return gains[(len(gains) - 1) // 2] if gains else 0

    def _is_yet_to_learn(self, trial: int, rung: int) -> bool:
        """Whether it stands still at the very score of another trial, as models that give one answer do.

        If a lower learning rate has done better, it is not slow: it has collapsed.
        """
        curve, at_rung = self._curves[trial], self._at_rung[rung]
        cost = curve.costs[rung]
        if rung > LAST_PLATEAU_RUNG or cost != curve.costs[sorted(curve.costs)[-2]]:
            return False
        ahead = bisect.bisect_left(at_rung, (cost, -1))
        is_tied = bisect.bisect_right(at_rung, (cost, math.inf)) - ahead > 1
        rates = (self._curves[other].rate for _, other in at_rung[:ahead])
        return is_tied and not (curve.rate and any(rate and rate < curve.rate for rate in rates))
