"""Draws points of a space with Optuna's samplers."""

import contextlib
from collections.abc import Iterator
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from search_spaces.axes import Axis, Choice, Integers, Interval
from search_spaces.identity import canonical
from search_spaces.space import Point, Space


@contextlib.contextmanager
def quiet_optuna() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def _label(value: Any) -> Any:
    """Optuna's choices are plain values, and it takes True for 1."""
    return canonical(value) if isinstance(value, bool | list | dict) else value


def distribution(axis: Axis) -> BaseDistribution:
    match axis.domain:
        case Choice(values):
            return CategoricalDistribution([_label(value) for value in values])
        case Integers(values):
            return IntDistribution(values[0], values[-1], step=values.step)
        case Interval(low, high, log):
            return FloatDistribution(low, high, log=log)


def optuna_params(space: Space, point: Point) -> tuple[dict[str, Any], dict[str, BaseDistribution]]:
    """A point as the parameters and distributions of an Optuna trial."""
    distributions = {axis.name: distribution(axis) for axis in space.axes if axis.name in point}
    return {name: _label(point[name]) for name in distributions}, distributions


def suggest_point(space: Space, trial: optuna.Trial) -> Point:
    """Asks the trial's sampler for each axis in turn, so that inactive axes are never sampled."""

    def pick(axis: Axis) -> Any:
        match axis.domain:
            case Choice(values):
                labels = [_label(value) for value in values]
                return values[labels.index(trial.suggest_categorical(axis.name, labels))]
            case Integers(values):
                return trial.suggest_int(axis.name, values[0], values[-1], step=values.step)
            case Interval(low, high, log):
                return trial.suggest_float(axis.name, low, high, log=log)

    return space.draw(pick)


def random_points(space: Space, seed: int) -> Iterator[Point]:
    """An endless sequence that depends on the seed alone, so that asking for more points extends a sweep."""
    with quiet_optuna():
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
    while True:
        yield suggest_point(space, study.ask())
