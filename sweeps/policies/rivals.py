"""The trials that may have another pruned, in a sweep with requirements or further objectives.

They are the completed ones that meet every requirement, since until its end a trial may yet break one. Under
further objectives, a rival must also be surely no worse in each. Costs are values where lower is better.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..core.rungs import Rungs, RungScores
from ..core.scoring.objective import Objective
from ..core.scoring.outlook import gain_at_pace, noise
from ..core.scoring.ranking import further_costs
from ..core.state import Status

_PACE = 1.5
"""A trial is credited with this multiple of what it would gain in a further objective at its present pace."""


@dataclass(frozen=True)
class Rival:
    """A completed trial's costs, by rung and at its end."""

    costs: Rungs
    protected: frozenset[int]
    errors: Mapping[int, Sequence[float]]
    final: float
    also_costs: list[Rungs]
    also_finals: tuple[float, ...]


class Rivals:
    """Finds the completed trials that are ahead of another, or that dominate it."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._rivals: list[Rival] = []

    def add(self, status: Status) -> None:
        """Adds a trial that can win."""
        objective = self._objective
        costs, final = _costs(status.rungs, objective), objective.cost(status.compared_score or 0)
        finals = further_costs(status.metrics, objective)
        self._rivals.append(
            Rival(costs, frozenset(status.protected), status.errors, final, self._also_costs(status), finals)
        )

    def _also_costs(self, scores: RungScores) -> list[Rungs]:
        return [_costs(scores.also_rungs.get(one.metric, {}), one) for one in self._objective.also]

    def ahead(self, scores: RungScores, rung: int) -> list[Rival]:
        """The rivals with a better score than this trial at that rung."""
        cost = self._objective.cost(scores.rungs[rung])
        return [one for one in self._rivals if one.costs.get(rung, cost) < cost and rung not in one.protected]

    def dominating(self, scores: RungScores, rung: int) -> list[Rival]:
        """The rivals that are ahead there, and that this trial will hardly beat in a further objective."""
        own = self._also_costs(scores)
        if not all(len(costs) > 1 and max(costs) == rung for costs in own):
            return []
        limits = list(map(_limits, own))
        return [
            rival
            for rival in self.ahead(scores, rung)
            if all(
                costs.get(rung, math.inf) <= at_rung and final <= at_end
                for costs, final, (at_rung, at_end) in zip(
                    rival.also_costs, rival.also_finals, limits, strict=True
                )
            )
        ]


def _costs(values: Rungs, objective: Objective) -> Rungs:
    return {rung: objective.cost(value) for rung, value in values.items()}


def _limits(costs: Rungs) -> tuple[float, float]:
    """The highest costs, at this trial's last rung and at the end, with which a rival is surely no worse.

    A cost may also rise as a trial goes on, as its time does. So the end is forecast along its last stretch.
    """
    *_, before, last = sorted(costs)
    slope = (costs[last] - costs[before]) / (last - before)
    return costs[last] - _PACE * gain_at_pace(costs) - noise(costs), costs[last] + slope * (100 - last)
