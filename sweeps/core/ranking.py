"""The one ranking of a sweep's trials. Whatever needs to know which is best asks here.

Trials whose points differ only in `seed` are replicates of one setting, and settings are ranked by their
mean. Where `seed` is no axis, each trial is a setting of its own.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, Protocol, TypeVar

from search_spaces.identity import canonical

from .objective import Objective
from .state import TrialState

SEED = "seed"

_STATE_ORDER: dict[str, int] = {state: place for place, state in enumerate(TrialState)}


class Rankable(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def point(self) -> dict[str, Any]: ...
    @property
    def state(self) -> str: ...
    @property
    def score(self) -> float | None: ...
    @property
    def progress(self) -> float: ...


T = TypeVar("T", bound=Rankable)


def unseeded(point: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in point.items() if name != SEED}


def has_replicates(axes: Collection[str]) -> bool:
    return SEED in axes and len(axes) > 1


def setting_of(trial: Rankable) -> str:
    """The same for all replicates of a setting, and for no other trial."""
    return canonical(unseeded(trial.point)) if SEED in trial.point else trial.id


def setting_key(scores: Collection[float], trials: int, objective: Objective) -> tuple[float, float, float]:
    """Sorts settings, best first, by the `scores` of those of their `trials` that completed.

    A mean that lacks a diverged seed is too good, so a setting comes after those with a larger share of
    completed trials. How often a sampler drew it does not count.
    """
    if not scores:
        return 0, math.inf, math.inf
    return -len(scores) / trials, objective.cost(fmean(scores)), min(map(objective.cost, scores))


def _cost(trial: Rankable, objective: Objective) -> float:
    return math.inf if trial.score is None else objective.cost(trial.score)


def _completed(trials: Iterable[T], objective: Objective) -> list[T]:
    completed = (trial for trial in trials if trial.state == TrialState.COMPLETED)
    return sorted(completed, key=lambda trial: _cost(trial, objective))


def _settings(trials: Iterable[T], objective: Objective) -> list[list[T]]:
    """All trials of each setting, the best setting first."""
    settings: defaultdict[str, list[T]] = defaultdict(list)
    for trial in trials:
        settings[setting_of(trial)].append(trial)
    return sorted(
        settings.values(),
        key=lambda own: setting_key(
            [one.score or 0 for one in _completed(own, objective)], len(own), objective
        ),
    )


def rank(trials: Sequence[T], objective: Objective) -> list[T]:
    """Best first, and in a tie as they were given. The winner is the best trial of the best setting.

    Scores at different points of a schedule do not compare, so trials that did not complete are sorted by
    their state and their progress before their score.
    """
    completed = [trial for own in _settings(trials, objective) for trial in _completed(own, objective)]
    others = sorted(
        (trial for trial in trials if trial.state != TrialState.COMPLETED),
        key=lambda trial: (_STATE_ORDER[trial.state], -round(trial.progress, 1), _cost(trial, objective)),
    )
    return completed + others


def winner(trials: Sequence[T], objective: Objective) -> T | None:
    best = _settings(trials, objective)[:1]
    return next((trial for own in best for trial in _completed(own, objective)), None)


def may_end_in_top(trials: Sequence[T], objective: Objective, count: int, may_get_seeds: bool) -> list[T]:
    """The completed trials that are among the best `count`, and then those that could still come to be.

    A setting's mean is open while one of its trials is unfinished or may be retried, or while a sampler
    `may_get_seeds` for it. `trials` must have all trials of each setting that it has one of.
    """
    decided: list[T] = []
    undecided: list[T] = []
    for own in _settings(trials, objective):
        is_open = (may_get_seeds and SEED in own[0].point) or any(
            one.state == TrialState.FAILED or not TrialState(one.state).is_final for one in own
        )
        (undecided if is_open else decided).extend(_completed(own, objective)[:count])
    return decided[:count] + undecided


def is_ahead(rungs: Mapping[int, float], other: Mapping[int, float], objective: Objective) -> bool:
    """Whether a trial's score beats another's at the last rung that both have reached."""
    rung = max(rungs.keys() & other.keys(), default=None)
    return rung is not None and objective.cost(rungs[rung]) < objective.cost(other[rung])


def likely_winner(rungs: Mapping[str, Mapping[int, float]], objective: Objective) -> str | None:
    """Of trials that have come different ways, given as their scores by rung. A tie goes to the furthest."""
    furthest_first = sorted(filter(rungs.__getitem__, rungs), key=lambda trial: -max(rungs[trial]))
    if not furthest_first:
        return None
    return functools.reduce(
        lambda best, trial: trial if is_ahead(rungs[trial], rungs[best], objective) else best, furthest_first
    )
