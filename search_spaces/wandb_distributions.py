"""Turns a parameter's distribution in a W&B sweep file into an axis."""

import math
from collections.abc import Callable
from typing import Any

from .axes import AxisError

KEYS = ("min", "max", "distribution", "values", "value", "q", "mu", "sigma", "probabilities")

_MAX_LISTED = 64
_KINDS = {
    *("uniform", "int_uniform", "beta", "normal", "log_normal"),
    *("log_uniform", "log_uniform_values", "inv_log_uniform", "inv_log_uniform_values"),
}


def axis_of(written: dict[str, Any], remark: Callable[[str], None]) -> Any:
    """The axis for a W&B distribution, as it is written under `space`. Raises AxisError.

    >>> axis_of({"min": 1, "max": 5}, print), axis_of({"min": 0.0, "max": 1}, print)
    ({'int': [1, 5]}, {'uniform': [0.0, 1]})
    """
    if "values" in written:
        if not (isinstance(written["values"], list) and written["values"]):
            raise AxisError("needs a list under `values`")
        if "probabilities" in written:
            remark("dropped `probabilities`: all values are equally likely")
        return written["values"]
    are_whole = all(type(written.get(end)) is int for end in ("min", "max"))
    distribution = str(written.get("distribution", "int_uniform" if are_whole else "uniform"))
    kind = distribution.removeprefix("q_")
    if kind not in _KINDS:
        raise AxisError(f"has the unknown distribution `{distribution}`")
    try:
        low, high = _ends(kind, written, remark)
    except OverflowError:
        raise AxisError(f"is too large for `{distribution}`, which takes logarithms") from None
    is_log = "log" in kind
    if low > high or (is_log and low <= 0):
        raise AxisError(f"has no values for `{distribution}` between {low} and {high}")
    if kind != distribution:
        return _multiples(low, high, _number(written, "q", 1), is_log, remark)
    return {"int" if kind == "int_uniform" else "loguniform" if is_log else "uniform": [low, high]}


def has_plain_ends(written: dict[str, Any]) -> bool:
    """Whether `min` and `max` look like the values themselves, where W&B takes them for logarithms."""
    low, high = written.get("min"), written.get("max")
    takes_logarithms = str(written.get("distribution")).endswith("log_uniform")
    return takes_logarithms and isinstance(low, float) and isinstance(high, float) and 0 < low < high < 1


def _number(written: dict[str, Any], key: str, default: float | None = None) -> float:
    value = written.get(key, default)
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise AxisError(f"needs `value`, `values`, or a number under `{key}`")
    return value


def _ends(kind: str, written: dict[str, Any], remark: Callable[[str], None]) -> tuple[float, float]:
    if kind == "beta":
        remark("a beta distribution became a uniform one")
        return 0, 1
    if kind.endswith("normal"):
        remark("a normal distribution became a uniform one, within two standard deviations")
        mean, width = _number(written, "mu", 0), 2 * _number(written, "sigma", 1)
        low, high = mean - width, mean + width
    else:
        low, high = _number(written, "min"), _number(written, "max")
    if kind == "inv_log_uniform":
        low, high = -high, -low
    if "log" in kind and not kind.endswith("_values"):
        if has_plain_ends(written):
            remark(f"W&B takes the ends of `{kind}` for logarithms: was `log_uniform_values` meant?")
        return _tidy(math.exp(low)), _tidy(math.exp(high))
    return low, high


def _multiples(low: float, high: float, q: float, is_log: bool, remark: Callable[[str], None]) -> Any:
    """W&B rounds each value that it draws to a multiple of `q`."""
    if q <= 0 or high / q > 2**53:
        raise AxisError("needs a larger `q`")
    first, last = round(low / q), round(high / q)
    if isinstance(q, int) and not is_log:
        return {"int": [first * q, last * q], "step": q}
    if last - first < _MAX_LISTED:
        numbers = list(range(first, last + 1))
    else:
        shares = [place / (_MAX_LISTED - 1) for place in range(_MAX_LISTED)]
        values = (low * (high / low) ** share if is_log else low + (high - low) * share for share in shares)
        numbers = sorted({round(value / q) for value in values})
    if is_log or len(numbers) <= last - first:
        remark(f"a distribution with `q` became a list of {len(numbers)} values, which are equally likely")
    return [number * q if isinstance(q, int) else _tidy(number * q) for number in numbers]


def _tidy(value: float) -> float:
    return float(f"{value:.12g}")
