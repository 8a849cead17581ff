"""Draws points of a space with Optuna's samplers."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ..core.errors import InputError, Problem
from ..core.quiet import quiet_optuna
from ..core.scoring.repeats import setting_point
from ..core.secrets.redaction import HIDDEN, redacted
from ..own.search_spaces import Axis, Choice, Integers, Interval, Point, Space, canonical, stable_hash

_CORNERS = 8
Params = dict[str, Any]
"""Those of an Optuna trial."""
Drawn = tuple[Params, dict[str, BaseDistribution]]


class DefinedSpace(Space):
    """A space that a function draws from an Optuna trial. It returns the point, or None for what it drew."""

    def __init__(
        self, define: Callable[[Any], Any], fixed: Mapping[str, Any], undrawn: Sequence[Axis]
    ) -> None:
        super().__init__(undrawn, (), fixed, [axis.name for axis in undrawn])
        self._define = define
        self.drawn: dict[str, Drawn] = {}
        """What the sampler chose for each point."""

    def suggest(self, trial: Any) -> Point:
        returned = self._define(trial)
        point = dict(trial.params if returned is None else returned)
        try:
            self.drawn[self.key(point)] = dict(trial.params), dict(trial.distributions)
        except TypeError as error:
            fix = "Return plain values, and look objects up in the trainable."
            raise InputError(Problem(f"the point {point} cannot be stored as JSON: {error}", fix)) from None
        return point | {axis.name: axis.domain.extremes[0] for axis in self.axes}

    def key(self, point: Point) -> str:
        return canonical(setting_point(point, self.undrawn))

    def recall(self, params: dict[str, Any]) -> None:
        """Draws a stored trial's point again. If the function has changed, it may be another, or none."""
        out_of_range = warnings.catch_warnings(action="error", category=UserWarning)
        with contextlib.suppress(ValueError, UserWarning), out_of_range:
            self.suggest(optuna.trial.FixedTrial(params))

    def listed(self, most: int) -> Iterator[Point]:
        return iter(())

    def corners(self) -> Iterator[Point]:
        return itertools.islice(random_points(self, 0), _CORNERS)

    def __contains__(self, point: Point) -> bool:
        return self.key(point) in self.drawn


def _label(name: str, value: Any) -> Any:
    """Optuna's choices are plain values, and it takes True for 1."""
    hidden = redacted({name: value})[name]
    if hidden != value:  # two that differ in their passwords alone stay apart
        return f"{canonical(hidden)} {stable_hash(value)[:4]}"
    return canonical(value) if isinstance(value, bool | list | dict) else value


def distribution(axis: Axis) -> BaseDistribution:
    match axis.domain:
        case Choice(values):
            return CategoricalDistribution([_label(axis.name, value) for value in values])
        case Integers(values, log):
            return IntDistribution(values[0], values[-1], log=log, step=values.step)
        case Interval(low, high, log):
            return FloatDistribution(low, high, log=log)


def optuna_params(space: Space, point: Point) -> Drawn:
    """A point as the parameters and distributions of an Optuna trial, less what is outside the space."""
    if isinstance(space, DefinedSpace):
        return space.drawn.get(space.key(point), ({}, {}))
    axes = [axis for axis in space.axes if axis.name in point]
    params = {axis.name: _label(axis.name, own) for axis in axes for own in axis.spellings(point[axis.name])}
    return params, {axis.name: distribution(axis) for axis in axes if axis.name in params}


def with_secrets(space: Space, point: Point, params: Mapping[str, Any]) -> Point:
    """A stored point as it was drawn. `params` are its Optuna parameters, which tell hidden choices apart."""
    return point | {
        axis.name: value
        for axis in space.axes
        if isinstance(axis.domain, Choice) and HIDDEN in str(params.get(axis.name))
        for value in axis.domain.values
        if _label(axis.name, value) == params[axis.name]
    }


def suggest_point(space: Space, trial: optuna.Trial) -> Point:
    """Asks the trial's sampler for each axis in turn, so that inactive axes are never sampled."""
    if isinstance(space, DefinedSpace):
        return space.suggest(trial)

    def pick(axis: Axis) -> Any:
        match axis.domain:
            case Choice(values) if axis.name in space.undrawn:
                return values[0]
            case Choice(values):
                labels = [_label(axis.name, value) for value in values]
                return values[labels.index(trial.suggest_categorical(axis.name, labels))]
            case Integers(values, log):
                return trial.suggest_int(axis.name, values[0], values[-1], step=values.step, log=log)
            case Interval(low, high, log):
                return trial.suggest_float(axis.name, low, high, log=log)

    return space.draw(pick)


def random_points(space: Space, seed: int, fixed: Params | None = None) -> Iterator[Point]:
    """An endless sequence that depends on the seed alone, so that asking for more points extends a sweep.

    `fixed` are Optuna parameters that every point has, where their axes are active.
    """
    with quiet_optuna():
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    while True:
        if fixed:
            study.enqueue_trial(fixed)
        yield suggest_point(space, study.ask())
