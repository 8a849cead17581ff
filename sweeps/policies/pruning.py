"""The pruners: our own, which stops trials that cannot pause, and Optuna's by name."""

import bisect
import inspect
import math
from typing import Any

import optuna
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from ..core.errors import InputError, Problem, suggest

_PRUNERS: dict[str, type[BasePruner]] = {
    "median": optuna.pruners.MedianPruner,
    "percentile": optuna.pruners.PercentilePruner,
    "successive_halving": optuna.pruners.SuccessiveHalvingPruner,
    "hyperband": optuna.pruners.HyperbandPruner,
    "threshold": optuna.pruners.ThresholdPruner,
}


_STOPS = {"auto": (20, 40, 60), "cautious": (40, 70), "aggressive": (10, 20, 30, 50)}
_MIN_TRIALS = 3


class HalvingPruner(BasePruner):
    """For trials that cannot pause: at a few rungs, stops one that is in the worse half of those before it.

    Running and pruned trials count too. Optuna's own pruners wait for a completed one, which prunes
    nothing when all trials run at once. A tie with the cut goes on. It is to be asked once at each rung.
    """

    def __init__(self, level: str = "auto") -> None:
        self.level = level
        self._costs: dict[int, list[float]] = {rung: [] for rung in _STOPS[level]}

    def bar(self, rung: int) -> float:
        costs = self._costs[rung]
        return costs[math.ceil(len(costs) / 2) - 1]

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        rung = trial.last_step
        if rung is None or rung not in self._costs:
            return False
        sign = -1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else 1
        cost = sign * trial.intermediate_values[rung]
        bisect.insort(self._costs[rung], cost)
        return len(self._costs[rung]) >= _MIN_TRIALS and cost > self.bar(rung)


def make_pruner(written: Any) -> BasePruner | None:
    """The pruner that `prune` describes, or None when pruning is off. Raises InputError."""
    if isinstance(written, BasePruner):
        return written
    if written is None or written is False or written == "none":
        return None
    if written is True or written in tuple(_STOPS):
        return HalvingPruner("auto" if written is True else written)
    options = dict(written) if isinstance(written, dict) else {"pruner": written}
    if "pruner" not in options:
        fix = f"Write it like {{pruner: median, n_startup_trials: 3}}, with one of {', '.join(_PRUNERS)}."
        raise InputError(Problem("`prune.pruner` is missing", fix, ("prune",)))
    name = str(options.pop("pruner"))
    if name not in _PRUNERS:
        fix = suggest(name, [*_STOPS, "none", *_PRUNERS])
        raise InputError(Problem(f"unknown pruner `{name}`", fix, ("prune", "pruner")))
    known = inspect.signature(_PRUNERS[name]).parameters
    if unknown := [option for option in options if option not in known]:
        raise InputError(
            *(Problem(f"unknown key `prune.{key}`", suggest(key, known), ("prune", key)) for key in unknown)
        )
    try:
        return _PRUNERS[name](**options)
    except (TypeError, ValueError) as error:
        fix = f"Its options are {', '.join(known)}."
        raise InputError(
            Problem(f"the pruner `{name}` refuses this: {error}".rstrip("."), fix, ("prune",))
        ) from None
