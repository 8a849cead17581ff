"""How likely a pruned trial is to have beaten the winner, and which few are worth finishing.

The chance is a logistic function of one number, the trial's `standard_gap`. `benchmarks/chances.py` fits its
two constants to recorded curves, and checks them on each file with that file left out.
"""

import heapq
import itertools
import math
from collections.abc import Mapping
from typing import TypeVar

from ..evaluations import SAMPLE
from ..state import Status
from .objective import Objective, measured_shortfalls

LEAST_CHANCE = 0.02
"""A trial with less is not worth finishing. It is the chance of a mean pruned trial."""
MOST_NAMED = 5
INTERCEPT, SLOPE = -1.5, -2.3
"""Of the log-odds of winning, over `standard_gap`."""

_NARROWEST_GAP = 0.5
"""Trials that are behind by less win no more often. It also stands in where a trial's scores say nothing."""
_WIDEST_GAP = 1000
_END = 100

K = TypeVar("K")


def chance_of_winning(status: Status, winner: Status, objective: Objective) -> float:
    """The chance that a pruned trial would end with a better score than the `winner` has.

    It is 0 for a trial whose metrics so far break a requirement.
    """
    if _breaks_a_requirement(status, objective):
        return 0.0
    return 1 / (1 + math.exp(-INTERCEPT - SLOPE * standard_gap(status, winner, objective)))


def chances(trials: Mapping[K, Status], winner: Status | None, objective: Objective) -> dict[K, float]:
    """The chance of each trial that the pruner stopped, and the user did not. Without a winner, none."""
    if winner is None or winner.score is None:
        return {}
    return {key: chance_of_winning(one, winner, objective) for key, one in trials.items() if one.pruned}


def likeliest(chances: Mapping[K, float]) -> dict[K, float]:
    """The few trials with at least `LEAST_CHANCE`, the likeliest first."""
    few = heapq.nlargest(MOST_NAMED, chances, key=chances.__getitem__)
    return {key: chances[key] for key in few if chances[key] >= LEAST_CHANCE}


def worth_finishing(
    trials: Mapping[K, Status], winner: Status | None, objective: Objective
) -> dict[K, float]:
    """The few pruned trials whose chance is worth running them to their end, the likeliest first."""
    return likeliest(chances(trials, winner, objective))


def standard_gap(status: Status, winner: Status, objective: Objective) -> float:
    """How far a trial's last rung is from the winner's final score, in units of how far it may yet move.

    That unit is the sum of what it would gain at its pace, how far the winner moved from that rung on, the
    largest setback in either curve, and the sampling error of their difference. The ratio goes through
    `asinh`, since late jumps are rare but of any size.
    """
    costs, winners = _costs(status, objective), _costs(winner, objective)
    rung, to_beat = max(costs, default=0), _score_to_beat(status, winner)
    if to_beat is None or not costs or rung in status.protected:
        return _NARROWEST_GAP
    if winner.compared_score is not None:
        winners[_END] = objective.cost(winner.compared_score)
    nearest = min(winners, key=lambda one: abs(one - rung), default=_END)
    moved = abs(winners.get(nearest, 0) - winners.get(_END, 0))
    gain = gain_at_pace(costs) if len(costs) > 1 else moved
    unit = gain + moved + max(noise(costs), noise(winners)) + _sampling_error(status, winner, rung)
    gap = costs[rung] - objective.cost(to_beat)
    standard = math.asinh(gap / max(unit, abs(gap) / _WIDEST_GAP)) if gap else 0.0
    return standard if gap < 0 else max(standard, _NARROWEST_GAP)


def _costs(status: Status, objective: Objective) -> dict[int, float]:
    return {rung: objective.cost(value) for rung, value in status.rungs.items()}


def _score_to_beat(status: Status, winner: Status) -> float | None:
    """The winner's on the rows of the trial's rungs, or else the value that the trial missed."""
    if not status.sample_rows:
        return winner.score
    if status.sample_rows == winner.sample_rows:
        return winner.compared_score
    return status.pruned.threshold if status.pruned else None


def _sampling_error(status: Status, winner: Status, rung: int) -> float:
    own, other = status.errors.get(rung), winner.errors.get(rung)
    return math.dist(own, other) if own and other and status.sample_rows == winner.sample_rows else 0.0


def _breaks_a_requirement(status: Status, objective: Objective) -> bool:
    """A metric that has no value on the whole set yet counts by the sample's."""
    if not objective.require:
        return False
    sampled = {name.removeprefix(SAMPLE): value for name, value in status.metrics.items()}
    return any(measured_shortfalls(objective, sampled | status.metrics).values())


def gain_at_pace(costs: Mapping[int, float]) -> float:
    """How far the cost would yet fall, if it went on as between its last two rungs. It needs two.

    A best-so-far score moves in jumps, so where those two are equal the rung before them counts too.

    >>> gain_at_pace({5: 9.0, 10: 6.0, 20: 5.0}), gain_at_pace({10: 6.0, 20: 5.0, 30: 5.0})
    (8.0, 3.5)
    """
    *earlier, before, last = sorted(costs)
    if earlier and costs[before] == costs[last]:
        before = earlier[-1]
    return max(0.0, costs[before] - costs[last]) * (100 - last) / (last - before)


def noise(costs: Mapping[int, float]) -> float:
    """The largest rise from one rung to the next.

    >>> noise({5: 9.0, 10: 6.0, 20: 6.5, 30: 5.0})
    0.5
    """
    return max([0.0, *(costs[after] - costs[before] for before, after in itertools.pairwise(sorted(costs)))])
