"""`sweep add`: checks one more point against the sweep as it was last run, and stores it for the driver."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import InputError, Problem, suggest
from ..core.secrets.redaction import redacted
from ..file.document import Origin
from ..file.layers import read_value
from ..file.reading import read_keywords
from ..file.settings import Parallel
from ..own.search_spaces import Axis, ExpressionError, Integers, Point, at_every_depth, point_name, show
from ..planning.plan import Plan
from ..planning.starts import by_axis
from ..results import Results, TrialResult
from ..results.insights import is_number
from ..store.added import write_added
from .rerun import hidden_keys, plan_for_checks, require_best, resolved_point

_ABSENT = object()


def read_assignments(words: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` words, whose values are read as those of `--set`. Raises InputError."""
    values: dict[str, Any] = {}
    for word in words:
        name, equals, text = (part.strip() for part in word.partition("="))
        if not (name and equals and text) or name in values:
            cause = f"{name} is given twice" if name in values else f"`{word}` is not a key with a value"
            raise InputError(Problem(cause, "Write each once, like lr=2e-5. `--from TRIAL` copies a trial."))
        values[name], problems = read_value(text, Origin(word, Path.cwd()))
        if problems:
            raise InputError(*problems)
    return values


def add(results: Results, values: Mapping[str, Any], copy_of: str | None) -> TrialResult:
    """Returns the trial as it stands, which is finished if the sweep had run it. Raises InputError."""
    plan, plain = plan_for_checks(results), read_keywords({"params": values})
    given = {
        name.removeprefix("params.").removeprefix("space."): value
        for name, value in by_axis(plain.tree["params"], plan.space)
    }
    original = (
        None if copy_of is None else require_best(results) if copy_of == "best" else results.find(copy_of)
    )
    known = _known_values(plan, results)
    if problems := [*plain.problems, *_value_problems(given, known, plan)]:
        raise InputError(*problems)
    if not (given or original):
        raise InputError(
            Problem("the trial is given no values", "Write KEY=VALUE for each axis, such as lr=2e-5.")
        )
    given = {name: _from_here(name, value, plan) for name, value in given.items()}
    try:
        point = _completed(given, resolved_point(results, original) if original else {}, plan, results)
        rule = plan.space.broken_constraint(point)
    except ExpressionError as error:
        raise InputError(Problem(str(error), "Change the values.")) from None
    if rule:
        raise InputError(
            Problem(f"{point_name(point)} breaks `{rule.text}`", "Change the values, or `where`.")
        )
    if secret := hidden_keys(redacted(point)):
        cause = f"the value of {secret[0]} has a secret, which is never stored"
        raise InputError(Problem(cause, "Give credentials through the environment."))
    trial, problems = plan.resolver.resolve(point)
    # What this machine lacks may be there where the sweep runs.
    if obstacles := [one for one in problems if one.kind in ("error", "misfit")]:
        raise InputError(*(dataclasses.replace(one, place=point_name(point)) for one in obstacles))
    before = next((one for one in results.trials if one.id == trial.id), None)
    if not (before and before.is_added):
        write_added(results.details.folder, trial.listing(), is_extra=before is None)
    return Results.load(results.dir).find(trial.id)


def what_happens_to(trial: TrialResult, results: Results) -> str:
    """The sentence for a trial that `add` has returned."""
    if trial.details.status.is_final and not trial.pruned:
        return f"The sweep has run it already: {trial}"
    is_live = results.details.folder.is_locked()
    when = "The running sweep takes it next." if is_live else "Run the sweep again to train it."
    return f"Added trial {trial.id}: {trial.name}. {when}"


def _known_values(plan: Plan, results: Results) -> dict[str, list[Any]]:
    """Each name that a trial may be given, with values that show its type."""
    fixed = at_every_depth(plan.trainable.defaults() | plan.resolver.fixed)
    known = {name: [value] for name, value in fixed.items()}
    known |= {f"parallel.{name}": [] for name in Parallel.model_fields if plan.settings.parallel != "auto"}
    known |= {name: [value] for trial in results.trials for name, value in trial.point.items()}
    return known | {axis.name: list(axis.domain.extremes) for axis in plan.space.axes}


def _value_problems(given: Point, known: Mapping[str, list[Any]], plan: Plan) -> Iterator[Problem]:
    """A script would take a misspelt name or number in silence. A built-in task checks its own."""
    whole = {axis.name for axis in plan.space.axes if isinstance(axis.domain, Integers)}
    for name, value in given.items() if not plan.built_in else ():
        usual = known.get(name)
        if usual is None:
            fix = suggest(name, [one for one in known if not one.startswith("parallel.")])
            yield Problem(f"`{name}` is neither an axis nor a parameter of this sweep", fix)
        elif usual and all(map(is_number, usual)) and not (is_number(value) or value is None):
            yield Problem(
                f"{name} is a number in this sweep, but is given `{show(value)}`", "Give one number."
            )
        elif usual and all(isinstance(one, bool) for one in usual) and not isinstance(value, bool):
            yield Problem(
                f"{name} is a switch in this sweep, but is given `{show(value)}`", "Write true or false."
            )
        elif name in whole and isinstance(value, float) and not value.is_integer():
            yield Problem(f"{name} is a whole number in this sweep, but is given {show(value)}", "Round it.")


def _from_here(name: str, value: Any, plan: Plan) -> Any:
    """As with `--set`, a path starts from the current folder."""
    here = Path.cwd()
    is_path = (
        isinstance(value, str)
        and here != plan.document.folder
        and plan.trainable.is_path(name, value, here, True)
    )
    return os.path.realpath(os.path.expanduser(value)) if is_path else value  # noqa: PTH111 - never raises


def _completed(given: Point, copied: Point, plan: Plan, results: Results) -> Point:
    """The point in the order of the axes. Only one that has one value, or is averaged, may be left out."""
    values, point, missing = copied | given, dict[str, Any](), []
    fixed = at_every_depth(plan.resolver.fixed)
    for axis in plan.space.axes:
        value = values.pop(axis.name, _ABSENT)
        if not plan.space.is_active(axis, values | point) and axis.name not in given:
            continue
        if value is not _ABSENT:
            point[axis.name] = _spelt(axis, value)
        elif len(set(map(show, axis.domain.extremes))) == 1 or axis.name in plan.objective.over:
            point[axis.name] = axis.domain.extremes[0]
        elif axis.name in fixed:
            point[axis.name] = fixed[axis.name]
        else:
            missing.append(axis.name)
    drawn = [one for one in results.trials if not one.is_added]
    if drawn and not results.details.manifest.settings.space:
        missing = [
            name
            for name in drawn[0].point
            if name not in values | point and all(name in one.point for one in drawn)
        ]
    if missing:
        fix = (
            "Give each a value, or copy a trial with `--from TRIAL` or `--from best` (in Python, `copy_of`)."
        )
        raise InputError(Problem(f"the trial has no value for {', '.join(missing)}", fix))
    return point | values


def _spelt(axis: Axis, value: Any) -> Any:
    """As the axis has it, such as 3 for 3.0."""
    is_whole = isinstance(axis.domain, Integers) and is_number(value) and value == int(value)
    return next(iter(axis.spellings(value)), int(value) if is_whole else value)
