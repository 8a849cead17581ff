"""Axes in the notations of Optuna, W&B and Ray Tune. Each is rewritten in ours, or refused with ours."""

import decimal
from typing import Any

from ..core.errors import Problem
from ..own.search_spaces import AxisError, axes, wandb_distributions

_MAX_LISTED = 10_000


def is_foreign_object(written: Any) -> bool:
    return type(written).__module__ in ("optuna.distributions", "ray.tune.search.sample")


def in_our_notation(space: dict[str, Any]) -> tuple[dict[str, Any], list[Problem]]:
    """The axes, less those that are refused, and what the user should know of them."""
    rewritten, problems = {}, []
    for name, written in space.items():
        key, remarks = ("space", name), list[str]()
        try:
            rewritten[name] = _rewritten(written, remarks)
        except AxisError as error:
            problems.append(Problem(f"space.{name} {error}", error.fix, key))
        problems += (Problem(f"For space.{name}, {remark}", key=key, kind="notice") for remark in remarks)
    return rewritten, problems


def _rewritten(written: Any, remarks: list[str]) -> Any:
    if type(written).__module__ == "optuna.distributions":
        return _of_optuna(written)
    if is_foreign_object(written):
        raise AxisError("is one of Ray Tune's domains")
    if not isinstance(written, dict) or written.keys() & {*axes.KINDS}:
        return written
    if "grid_search" in written:
        raise AxisError("is Ray Tune's `grid_search`", "Give the list alone: a grid is the default.")
    if written.keys() >= {"low", "high"} or written.keys() >= {"min", "max", "log"}:
        raise AxisError(f"has the keys {', '.join(written)}")
    own = written.keys() - {"when"}
    if not (own and own <= {*wandb_distributions.KEYS}):
        return written
    axis = _of_wandb(written, remarks)
    if "when" not in written:
        return axis
    return (axis if isinstance(axis, dict) else {"choice": axis}) | {"when": written["when"]}


def _of_optuna(distribution: Any) -> Any:
    if hasattr(distribution, "choices"):
        return list(distribution.choices)
    ends, step = [distribution.low, distribution.high], distribution.step
    if isinstance(step, int) and isinstance(distribution.low, int):
        return {"int": ends} | ({"log": True} if distribution.log else {"step": step} if step > 1 else {})
    if step is None:
        return {"loguniform" if distribution.log else "uniform": ends}
    low, high, spacing = (decimal.Decimal(str(number)) for number in (*ends, step))
    if (count := round((high - low) / spacing) + 1) > _MAX_LISTED:
        raise AxisError(f"has more than the limit of {_MAX_LISTED:,} steps", "Leave `step` out.")
    return [float(low + place * spacing) for place in range(count)]


def _of_wandb(written: dict[str, Any], remarks: list[str]) -> Any:
    if "value" in written:
        return [written["value"]]
    if wandb_distributions.has_plain_ends(written):
        cause = f"is `{written['distribution']}`, whose `min` and `max` W&B takes for logarithms"
        raise AxisError(cause, f"Write {{loguniform: [{written['min']}, {written['max']}]}}.")
    axis = wandb_distributions.axis_of(written, remarks.append)
    if "distribution" not in written and isinstance(axis, dict) and "int" in axis:
        fractions = f"{{uniform: {axis['int']}}}"
        remarks.append(f"only whole numbers are drawn, as by W&B; for fractions write {fractions}")
    return axis
