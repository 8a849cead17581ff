"""Which trials stop early: the default policy, and Optuna's pruners by name."""

import inspect
import math
from typing import Any

import optuna
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial

from ..errors import InputError, Problem, suggest

_PRUNERS: dict[str, type[BasePruner]] = {
    "median": optuna.pruners.MedianPruner,
    "percentile": optuna.pruners.PercentilePruner,
    "successive_halving": optuna.pruners.SuccessiveHalvingPruner,
    "hyperband": optuna.pruners.HyperbandPruner,
    "threshold": optuna.pruners.ThresholdPruner,
}


class HalvingPruner(BasePruner):
    """At a few rungs, stops a trial that is in the worse half of those that have reached the rung.

    Running and pruned trials count too. Optuna's own pruners wait for a completed one, which prunes
    nothing when all trials run at once. A tie with the cut goes on.
    """

    CUTS = (20, 40, 60)
    MIN_TRIALS = 3

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        rung = trial.last_step
        if rung not in self.CUTS:
            return False
        sign = -1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else 1
        peers = study.get_trials(deepcopy=False)
        costs = sorted(
            sign * peer.intermediate_values[rung] for peer in peers if rung in peer.intermediate_values
        )
        if len(costs) < self.MIN_TRIALS:
            return False
        return sign * trial.intermediate_values[rung] > costs[math.ceil(len(costs) / 2) - 1]


def make_pruner(written: Any) -> BasePruner | None:
    """The pruner that `prune` describes, or None when pruning is off. Raises InputError."""
    if isinstance(written, BasePruner):
        return written
    if written is None or written is False or written == "none":
        return None
    if written is True or written == "auto":
        return HalvingPruner()
    options = dict(written) if isinstance(written, dict) else {"pruner": written}
    if "pruner" not in options:
        fix = f"Write it like {{pruner: median, n_startup_trials: 3}}, with one of {', '.join(_PRUNERS)}."
        raise InputError(Problem("`prune.pruner` is missing", fix, ("prune",)))
    name = str(options.pop("pruner"))
    if name not in _PRUNERS:
        fix = suggest(name, ["auto", "none", *_PRUNERS])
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
