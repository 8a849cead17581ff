"""The points of `search.start`, which may leave axes out. Each is held as parameters of an Optuna trial."""

import itertools
import random
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..core.errors import InputError, Key, Problem, dotted, suggest
from ..core.scoring.repeats import setting_point
from ..file.settings import Search
from ..own.search_spaces import Choice, Point, Space, canonical, point_name, show, stable_hash
from .points import MAX_MISSES, PlannedTrial
from .sampling import DefinedSpace, Params, optuna_params, random_points

Admit = Callable[[Point], PlannedTrial | None]


def read_starts(search: Search, space: Space, admit: Admit, runs: int) -> tuple[list[Params], list[Problem]]:
    """The distinct starts at which some trial can run, and the problems of the others. Each takes `runs`."""
    starts: dict[str, Params] = {}
    problems: list[Problem] = []
    for place, written in enumerate(search.start):
        key = ("search", "start", place)
        try:
            start = written if isinstance(space, DefinedSpace) else _on_axes(written, space, key)
            _check(start, space, admit, search.seed, key)
            starts[canonical(start)] = start
        except InputError as error:
            problems += error.problems
    if search.trials and len(starts) > max(1, search.trials // runs):
        points = f"{len(starts)} points{f' of {runs} repeats each' * (runs > 1)}"
        cause = f"search.start has {points}, which count towards search.trials, {search.trials}"
        problems.append(Problem(cause, "Raise `trials`.", ("search", "trials")))
    return list(starts.values()), problems


def _on_axes(written: Mapping[str, Any], space: Space, key: Key) -> Params:
    axes, point = {axis.name: axis for axis in space.axes}, dict(by_axis(written, space))
    problems = []
    for name, value in point.items():
        if name not in axes:
            problems.append(
                Problem(f"{dotted(key)} has `{name}`, which is no axis", suggest(name, axes), key)
            )
        elif not axes[name].spellings(value):
            domain = axes[name].domain
            values = (", " if isinstance(domain, Choice) else " to ").join(map(show, domain.extremes[:20]))
            cause = (
                f"{dotted(key)} has {name}={canonical(value)}, which is not among the axis's values, {values}"
            )
            problems.append(Problem(cause, "Widen the axis, or add the point with `sweep add`.", key))
    if problems:
        raise InputError(*problems)
    return optuna_params(space, setting_point(point, space.undrawn))[0]


def by_axis(written: Mapping[str, Any], space: Space, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`{lora: {rank: 8}}` names the axis `lora.rank`, unless `lora` is an axis itself."""
    for name, value in written.items():
        if isinstance(value, dict) and value and all(axis.name != prefix + name for axis in space.axes):
            yield from by_axis(value, space, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _check(start: Params, space: Space, admit: Admit, seed: int, key: Key) -> None:
    try:
        # Optuna only warns of a value that is out of range.
        with warnings.catch_warnings(action="error", category=UserWarning):
            if next(completions(start, space, admit, seed), None):
                return
    except InputError:
        raise
    except (TypeError, ValueError, UserWarning) as error:
        cause = f"{dotted(key)} does not fit the space: {error}".rstrip(".")
        raise InputError(Problem(cause, key=key)) from None
    fix = "Check that the space draws these names together, and that `where` allows their values."
    raise InputError(
        Problem(f"no trial of the space has {point_name(start)}, as {dotted(key)} asks", fix, key)
    )


def completions(start: Params, space: Space, admit: Admit, seed: int) -> Iterator[PlannedTrial]:
    """Trials at a start, with its other axes drawn at random. Other starts do not change them."""
    points = random_points(space, (seed + int(stable_hash(start), 16)) % 2**32, start)
    at_start = (point for point in itertools.islice(points, MAX_MISSES) if is_at(start, space, point))
    return filter(None, map(admit, at_start))


def is_at(start: Params, space: Space, point: Point) -> bool:
    params = optuna_params(space, point)[0]
    return all(
        name in params and canonical(params[name]) == canonical(value) for name, value in start.items()
    )


def match(
    starts: Sequence[Params], trials_at: Callable[[Params], Iterable[PlannedTrial]]
) -> list[PlannedTrial | None]:
    """A trial of its own for each start, or None. Those that leave out the fewest axes choose first."""
    chosen: dict[int, PlannedTrial] = {}
    for place, start in sorted(enumerate(starts), key=lambda pair: -len(pair[1])):
        taken = {trial.id for trial in chosen.values()}
        if trial := next((one for one in trials_at(start) if one.id not in taken), None):
            chosen[place] = trial
    return [chosen.get(place) for place in range(len(starts))]


def among(
    starts: Sequence[Params], space: Space, trials: Sequence[PlannedTrial], seed: int
) -> list[PlannedTrial | None]:
    """Matches the starts to these trials, at random where several fit."""
    shuffled = random.Random(seed).sample(trials, len(trials))
    return match(starts, lambda start: (one for one in shuffled if is_at(start, space, one.point)))
