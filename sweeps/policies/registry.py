"""Makes the policy that the `prune` setting describes. A new policy is named here."""

import inspect
import json
from typing import Any

import optuna
from optuna.pruners import BasePruner

from ..core.errors import InputError, Problem, suggest
from ..core.scoring.objective import Objective
from .base import Policy
from .best_first import BestFirstPolicy, Cohorts
from .dominance import DominancePolicy
from .names import GRID_COHORT, NAMES, rule_of

_PRUNERS: dict[str, type[BasePruner]] = {
    "median": optuna.pruners.MedianPruner,
    "percentile": optuna.pruners.PercentilePruner,
    "successive_halving": optuna.pruners.SuccessiveHalvingPruner,
    "hyperband": optuna.pruners.HyperbandPruner,
    "threshold": optuna.pruners.ThresholdPruner,
}


def make_policy(
    prune: Any,
    objective: Objective,
    expected: int,
    cohort: int = GRID_COHORT,
    name: str = "sweep",
) -> Policy:
    """The policy for `expected` trials, of which `cohort` are compared at a time. Raises InputError."""
    if rule := rule_of(prune):
        kind = BestFirstPolicy if objective.is_score_alone else DominancePolicy
        return kind(rule, objective, name, Cohorts(expected, cohort))
    return Policy(optuna_pruner(prune), objective, name)


def optuna_pruner(written: Any) -> BasePruner | None:
    """The pruner of Optuna's, or of the user's, that `prune` names, if any. Raises InputError."""
    if isinstance(written, BasePruner):
        return written
    if written is None or isinstance(written, bool) or written in NAMES:
        return None
    options = dict(written) if isinstance(written, dict) else {"pruner": written}
    if "pruner" not in options:
        fix = f"Write it like {{pruner: median, n_startup_trials: 3}}, with one of {', '.join(_PRUNERS)}."
        raise InputError(Problem("`prune.pruner` is missing", fix, ("prune",)))
    name = str(options.pop("pruner"))
    if name not in _PRUNERS:
        fix = suggest(name, [*NAMES, *_PRUNERS])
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


def describe(prune: Any) -> str:
    """A text that is the same for equal policies.

    A pruner object is known by its class and plain attributes.
    """
    if isinstance(prune, BasePruner):
        plain = {name: one for name, one in vars(prune).items() if isinstance(one, str | int | float | None)}
        prune = [type(prune).__qualname__, plain]
    return json.dumps(prune, sort_keys=True, default=repr)
