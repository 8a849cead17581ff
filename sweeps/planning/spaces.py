"""Builds the search space that the settings describe."""

import graphlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ..core.errors import InputError, Key, Problem, dotted, suggest
from ..file.settings import Parallel, Settings
from ..own.search_spaces import (
    AXIS_KEYS,
    Axis,
    AxisError,
    Choice,
    Expression,
    ExpressionError,
    Integers,
    Interval,
    Space,
    flatten,
    parse_axis,
)
from .checks import list_problem


def read_space(
    settings: Settings, defaults: Mapping[str, Any], define: Callable[[Any], Any] | None
) -> tuple[Space, list[Problem]]:
    """The space, less the parts that are wrong, and their problems. `defaults` are the trainable's."""
    problems: list[Problem] = []
    fixed = flatten({**defaults, **settings.params, "parallel": settings.declared_layout.model_dump()})
    if define:
        from .sampling import DefinedSpace

        if settings.search.sampler == "grid" or settings.where:
            fix = 'Give `search={"sampler": "tpe", "trials": 20}`, and put conditions inside the function.'
            raise InputError(Problem("a space that is a function has no grid, and takes no `where`", fix))
        folds = [parse_axis(name, values) for name, values in settings.space.items()]
        return DefinedSpace(define, fixed, folds), problems

    def is_sound(expression: Expression, key: Key) -> bool:
        known = [*settings.space, *fixed]
        unknown = [
            name
            for name in sorted(expression.names - fixed.keys())
            if not any(f"{name}.".startswith(f"{axis}.") for axis in settings.space)
        ]
        for name in unknown:
            cause = f"`{expression.text}` names `{name}`, which is neither an axis nor a parameter"
            problems.append(Problem(cause, f"{suggest(name, known)} Text needs quotes.", key))
        if expression.is_list:
            problems.append(list_problem(expression, key))
        return not (unknown or expression.is_list)

    axes = []
    for name, written in settings.space.items():
        axis = _read_axis(name, written, settings, problems)
        if axis and (axis.when is None or is_sound(axis.when, ("space", name, "when"))):
            axes.append(axis)
            problems += _merged_values(axis)
    rules = []
    for index, text in enumerate(settings.where):
        try:
            rule = Expression(text)
        except ExpressionError as error:
            problems.append(Problem(str(error), error.fix, ("where", index)))
        else:
            if is_sound(rule, ("where", index)):
                rules.append(rule)
    repeated = () if settings.search.sampler == "grid" else settings.objective.over
    undrawn = [axis.name for axis in axes if axis.name in repeated and isinstance(axis.domain, Choice)]
    try:
        return Space(axes, rules, fixed, undrawn), problems
    except graphlib.CycleError as error:
        cycle = error.args[1]
        cause = f"the conditions of {' -> '.join(cycle)} depend on each other"
        problems.append(Problem(cause, "Remove one `when`.", ("space", cycle[0], "when")))
        return Space([axis for axis in axes if axis.when is None], rules, fixed), problems


def _merged_values(axis: Axis) -> Iterator[Problem]:
    """A library may take 1.0 for a share and 1 for a count, but stored trial ids do not tell them apart."""
    for dropped, kept in axis.domain.merged if isinstance(axis.domain, Choice) else ():
        both = " and ".join(json.dumps(value, ensure_ascii=False) for value in (dropped, kept))
        cause = f"space.{axis.name} has {both}, which count as one value, so only the second is run"
        yield Problem(cause, "To run both, give them as text and convert that in your code.", kind="note")


def _read_axis(name: str, written: Any, settings: Settings, problems: list[Problem]) -> Axis | None:
    key = ("space", name)
    found = []
    if name.split(".")[0] == "parallel" and name.removeprefix("parallel.") not in Parallel.model_fields:
        known = [f"parallel.{field}" for field in Parallel.model_fields]
        found.append(Problem(f"unknown axis `{name}`", suggest(name, known), key))
    elif isinstance(written, dict):
        for word in (word for word in written if word not in AXIS_KEYS):
            fix = f"{suggest(word, AXIS_KEYS)} A nested parameter is searched as `{name}.{word}`."
            found.append(Problem(f"unknown key `{dotted((*key, word))}`", fix, (*key, word)))
    if not found:
        try:
            axis = parse_axis(name, written)
        except AxisError as error:
            found.append(Problem(f"{dotted(key)} {error}", error.fix, key))
        except ExpressionError as error:
            found.append(Problem(str(error), error.fix, (*key, "when")))
        else:
            domain = axis.domain
            is_log = isinstance(domain, Integers) and domain.log
            if settings.search.sampler != "grid" or not (is_log or isinstance(domain, Interval)):
                return axis
            fix = "List its values, or sample it with `search: {sampler: tpe, trials: 20}`."
            what = "on a log scale" if is_log else "continuous"
            found.append(Problem(f"{dotted(key)} is {what}, so it has no grid", fix, key))
    problems += found
    return None
