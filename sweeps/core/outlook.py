"""Which pruned trials could still have won, by a generous forecast of where each would have ended."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from .objective import Objective
from .state import Status, TrialState
from .trend import gain_at_pace, noise

_PACE = _NOISE = 2

K = TypeVar("K")


def could_still_win(trials: Mapping[K, Status], winner: Status | None, objective: Objective) -> list[K]:
    """The likeliest first. A trial that the user stopped is left out, and one with no trend to go by is in.

    A trial is credited with twice its present pace, or with the most that any completed trial gained from
    the same rung on, and with twice the largest setback in its own curve or the winner's.
    """
    if winner is None or winner.score is None:
        return []
    pruned = {key: _costs(status, objective) for key, status in trials.items() if status.pruned}
    gains = _largest_gains(trials.values(), objective)
    to_beat, winners_noise = objective.cost(winner.score), noise(_costs(winner, objective))
    forecasts, unknown = {}, []
    for key, costs in pruned.items():
        rung = max(costs, default=0)
        if len(costs) < 2 or rung in trials[key].protected:
            unknown.append(key)
        else:
            gain = max(_PACE * gain_at_pace(costs), gains.get(rung, 0))
            forecasts[key] = costs[rung] - gain - _NOISE * max(noise(costs), winners_noise)
    return sorted((key for key in forecasts if forecasts[key] < to_beat), key=forecasts.__getitem__) + unknown


def _costs(status: Status, objective: Objective) -> dict[int, float]:
    return {rung: objective.cost(value) for rung, value in status.rungs.items()}


def _largest_gains(trials: Iterable[Status], objective: Objective) -> dict[int, float]:
    gains: dict[int, float] = {}
    for status in trials:
        if status.state is TrialState.COMPLETED and status.score is not None:
            for rung, cost in _costs(status, objective).items():
                gains[rung] = max(gains.get(rung, 0), cost - objective.cost(status.score))
    return gains
