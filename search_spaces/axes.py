"""One dimension of a search space, and how it is written in a sweep file."""

import json
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .expressions import Expression
from .identity import canonical, show

KINDS = ("choice", "uniform", "loguniform", "int")
AXIS_KEYS = (*KINDS, "step", "log", "when")

_FORMS = "Write a list of values, {uniform: [a, b]}, {loguniform: [a, b]} or {int: [a, b]}."
_OURS = "Write {uniform: [a, b]}, {loguniform: [a, b]}, {int: [a, b]} or a list of values."


class AxisError(ValueError):
    """An axis that is written wrongly, or in another tool's notation. Its message follows the axis's name."""

    def __init__(self, cause: str, fix: str = _OURS) -> None:
        super().__init__(cause)
        self.fix = fix


@dataclass(frozen=True)
class Choice:
    """A domain of listed values."""

    values: tuple[Any, ...]
    merged: tuple[tuple[Any, Any], ...] = field(default=(), compare=False)
    """Pairs such as 1.0 and 1, which were both listed and are one value. The second is used."""

    def __contains__(self, value: Any) -> bool:
        return canonical(value) in self.by_spelling

    @cached_property
    def by_spelling(self) -> dict[str, Any]:
        return {canonical(value): value for value in self.values}

    @property
    def extremes(self) -> Sequence[Any]:
        return self.values


@dataclass(frozen=True)
class Integers:
    """A domain of whole numbers, both ends included. With `log`, they are drawn evenly in their logarithm."""

    values: range
    log: bool = False

    def __contains__(self, value: Any) -> bool:
        return type(value) is int and value in self.values

    @property
    def extremes(self) -> Sequence[Any]:
        return (self.values[0], self.values[-1])


@dataclass(frozen=True)
class Interval:
    """A domain of real numbers, spread evenly or evenly in their logarithm."""

    low: float
    high: float
    log: bool

    def __contains__(self, value: Any) -> bool:
        return _is_number(value) and self.low <= value <= self.high

    @property
    def extremes(self) -> Sequence[Any]:
        return (self.low, self.high)


Domain = Choice | Integers | Interval


@dataclass(frozen=True)
class Axis:
    """One searched parameter and its domain. With `when`, it exists only at points where that holds."""

    name: str
    domain: Domain
    when: Expression | None = None

    def spellings(self, value: Any) -> list[Any]:
        """`value` as this axis would give it, such as 3 for 3.0. Empty if the axis does not have it."""
        if isinstance(self.domain, Choice):
            key = canonical(value)
            return [self.domain.by_spelling[key]] if key in self.domain.by_spelling else []
        if not _is_number(value) or abs(value) > sys.float_info.max:
            return []
        own = float(value) if isinstance(self.domain, Interval) else int(value)
        return [own] if own == value and own in self.domain else []


def parse_axis(name: str, written: Any) -> Axis:
    """The axis that a value under `space` describes. Raises AxisError or ExpressionError."""
    if isinstance(written, bool | int | float):
        written = [written]
    if isinstance(written, list) or written is None:
        return Axis(name, _choice(written))
    if not isinstance(written, Mapping):
        raise AxisError(f"is the text {written!r}, not an axis", f"Put the values in brackets: [{written}].")
    kinds = [kind for kind in KINDS if kind in written]
    if len(kinds) != 1:
        raise AxisError(f"needs exactly one of {', '.join(KINDS)}", _FORMS)
    kind = kinds[0]
    if "step" in written and kind != "int":
        raise AxisError("has `step`, which goes only with `int`", "Remove it, or list the values.")
    is_log = written.get("log", False)
    if "log" in written and kind != "int":
        raise AxisError("has `log`, which goes only with `int`", "For fractions use {loguniform: [a, b]}.")
    if not isinstance(is_log, bool):
        raise AxisError(f"has `log: {show(is_log)}`", "Write `log: true`, or leave it out.")
    when = Expression(str(written["when"])) if "when" in written else None
    if kind == "choice":
        return Axis(name, _choice(written[kind]), when)
    low, high = _ends(kind, written[kind])
    if kind == "int":
        step = written.get("step", 1)
        if not all(_is_number(n) and n == int(n) and abs(n) < 2**53 for n in (low, high, step)) or step < 1:
            raise AxisError("needs whole numbers, and a step of 1 or more", "For fractions use `uniform`.")
        if is_log and (low < 1 or step != 1):
            raise AxisError(
                "is on a log scale, so it starts at 1 or more and has no `step`", "Mend one of them."
            )
        return Axis(name, Integers(range(int(low), int(high) + 1, int(step)), is_log), when)
    if kind == "loguniform" and low <= 0:
        raise AxisError(f"starts at {show(low)}, which has no logarithm", "Start above 0, or use `uniform`.")
    return Axis(name, Interval(float(low), float(high), log=kind == "loguniform"), when)


def _choice(values: Any) -> Choice:
    if not values:
        raise AxisError("is empty", "List at least one value, or remove the axis.")
    if not isinstance(values, list):
        raise AxisError("needs a list of choices", _FORMS)
    kept = {canonical(value): value for value in values}
    pairs = ((value, kept[canonical(value)]) for value in values)
    merged = [
        pair for pair in pairs if len({json.dumps(one, sort_keys=True, default=str) for one in pair}) > 1
    ]
    return Choice(tuple(kept.values()), tuple(merged))


def _ends(kind: str, ends: Any) -> tuple[float, float]:
    if not (isinstance(ends, list) and len(ends) == 2 and all(map(_is_number, ends))):
        raise AxisError(f"needs two numbers, but has {show(ends)}", f"Write {{{kind}: [low, high]}}.")
    low, high = ends
    if low > high:
        raise AxisError(f"is empty: {show(low)} is above {show(high)}", "Put the lower end first.")
    return low, high


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))
