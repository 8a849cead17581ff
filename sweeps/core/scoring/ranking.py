"""The one ranking of a sweep's trials. Whatever needs to know which is best asks here.

Trials whose points differ only in `seed` are replicates of one setting, and settings are ranked by their
mean. Where `seed` is no axis, each trial is a setting of its own. A trial that breaks one of
`objective.require` counts like one that did not complete.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import itemgetter, le
from statistics import fmean
from typing import Any, Protocol, TypeVar

from ...own.search_spaces import canonical
from ..state import TrialState
from .objective import Metrics, Objective, is_feasible, shortfalls

SEED = "seed"

_STATE_ORDER: dict[str, int] = {state: place for place, state in enumerate(TrialState)}


class Rankable(Protocol):
    """What the ranking needs of a trial."""

    @property
    def id(self) -> str: ...
    @property
    def point(self) -> dict[str, Any]: ...
    @property
    def state(self) -> str: ...
    @property
    def score(self) -> float | None: ...
    @property
    def sample_rows(self) -> int:
        """The size of the sample that its score is on, or 0 for the whole dev set."""

    @property
    def progress(self) -> float: ...
    @property
    def metrics(self) -> Metrics: ...
    @property
    def sweep(self) -> str:
        """Tells apart the trials of several sweeps that are ranked together."""


T = TypeVar("T", bound=Rankable)


def unseeded(point: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in point.items() if name != SEED}


def has_replicates(axes: Collection[str]) -> bool:
    return SEED in axes and len(axes) > 1


def setting_of(trial: Rankable) -> str:
    """A key that all replicates of a setting have, and no other trial."""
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


def further_costs(metrics: Metrics, objective: Objective) -> tuple[float, ...]:
    """The cost in each of `objective.also`. One that has no value is infinite."""
    return tuple(
        one.cost(metrics[one.metric]) if one.metric in metrics else math.inf for one in objective.also
    )


def can_win(trial: Rankable, objective: Objective) -> bool:
    return trial.state == TrialState.COMPLETED and is_feasible(objective, trial.metrics)


def _contenders(trials: Iterable[T], objective: Objective) -> list[T]:
    """Those that can win, best first."""
    return sorted(
        (trial for trial in trials if can_win(trial, objective)),
        key=lambda trial: (_cost(trial, objective), further_costs(trial.metrics, objective)),
    )


def _infeasible(trials: Iterable[T], objective: Objective) -> list[T]:
    """The completed trials that break a requirement, the nearest to meeting them all first."""
    return sorted(
        (one for one in trials if one.state == TrialState.COMPLETED and not can_win(one, objective)),
        key=lambda one: (sum(shortfalls(objective, one.metrics).values()), _cost(one, objective)),
    )


def _mean_costs(contenders: Sequence[Rankable], objective: Objective) -> tuple[float, ...]:
    rows = ((_cost(one, objective), *further_costs(one.metrics, objective)) for one in contenders)
    return tuple(map(fmean, zip(*rows, strict=True)))


def _settings(trials: Iterable[T], objective: Objective) -> list[list[T]]:
    """All trials of each setting, the best setting first. Further objectives break a tie."""
    settings: defaultdict[tuple[str, str], list[T]] = defaultdict(list)
    for trial in trials:
        settings[trial.sweep, setting_of(trial)].append(trial)

    def key(own: list[T]) -> tuple[float, ...]:
        contenders = _contenders(own, objective)
        share, mean, best = setting_key([one.score or 0 for one in contenders], len(own), objective)
        return share, mean, *(_mean_costs(contenders, objective)[1:] if objective.also else ()), best

    return sorted(settings.values(), key=key)


def rank(trials: Sequence[T], objective: Objective) -> list[T]:
    """Sorts trials best first, and in a tie as they were given.

    The winner is the best trial of the best setting.

    Completed trials that break a requirement follow those that can win. Scores at different points of a
    schedule, or on other rows, do not compare. So the rest are sorted by those before their score.
    """
    contenders = [trial for own in _settings(trials, objective) for trial in _contenders(own, objective)]
    others = sorted(
        (trial for trial in trials if trial.state != TrialState.COMPLETED),
        key=lambda one: (
            _STATE_ORDER[one.state],
            -round(one.progress, 1),
            one.sample_rows,
            _cost(one, objective),
        ),
    )
    return contenders + _infeasible(trials, objective) + others


def winner(trials: Sequence[T], objective: Objective) -> T | None:
    """The best trial of the best setting, if any can win."""
    best = _settings(trials, objective)[:1]
    return next((trial for own in best for trial in _contenders(own, objective)), None)


def tied(trials: Sequence[T], objective: Objective) -> list[T]:
    """The best trial of each other setting whose score is exactly that of the winner's setting."""
    found: list[T] = []
    to_equal = None
    for own in _settings(trials, objective):
        contenders = _contenders(own, objective)
        key = setting_key([one.score or 0 for one in contenders], len(own), objective)[:2]
        if not contenders or key != (to_equal := to_equal or key):
            break
        found.append(contenders[0])
    return found[1:]


def pareto_front(trials: Sequence[T], objective: Objective) -> list[T]:
    """The trials of the settings that no other equals or beats in every objective, and beats in one.

    Only trials that can win count. Without `objective.also` it is empty.
    """
    settings = (
        _contenders(own, objective) for own in (_settings(trials, objective) if objective.also else ())
    )
    front: list[tuple[tuple[float, ...], list[T]]] = []
    for costs, own in sorted(
        ((_mean_costs(own, objective), own) for own in settings if own), key=itemgetter(0)
    ):
        is_beaten = any(other != costs and all(map(le, other, costs)) for other, _ in front)
        if not (is_beaten or math.inf in costs):
            front.append((costs, own))
    return [trial for _, own in front for trial in own]


def may_end_in_top(trials: Sequence[T], objective: Objective, count: int, may_get_seeds: bool) -> list[T]:
    """The completed trials that are among the best `count`, and then those that could still come to be.

    A setting's mean is open while one of its trials is unfinished or may be retried, or while a sampler
    `may_get_seeds` for it. `trials` must have all trials of each setting that it has one of. Trials that
    break a requirement get only the places that are left.
    """
    decided: list[T] = []
    undecided: list[T] = []
    for own in _settings(trials, objective):
        is_open = (may_get_seeds and SEED in own[0].point) or any(
            one.state == TrialState.FAILED or not TrialState(one.state).is_final for one in own
        )
        (undecided if is_open else decided).extend(_contenders(own, objective)[:count])
    kept = decided[:count] + undecided
    return kept + _infeasible(trials, objective)[: max(0, count - len(kept))]


def is_ahead(rungs: Mapping[int, float], other: Mapping[int, float], objective: Objective) -> bool:
    """Whether a trial's score beats another's at the last rung that both have reached."""
    rung = max(rungs.keys() & other.keys(), default=None)
    return rung is not None and objective.cost(rungs[rung]) < objective.cost(other[rung])


def likely_winner(rungs: Mapping[str, Mapping[int, float]], objective: Objective) -> str | None:
    """The leader among trials that have come different ways, by their scores at each rung.

    A tie goes to the furthest.
    """
    furthest_first = sorted(filter(rungs.__getitem__, rungs), key=lambda trial: -max(rungs[trial]))
    if not furthest_first:
        return None
    return functools.reduce(
        lambda best, trial: trial if is_ahead(rungs[trial], rungs[best], objective) else best, furthest_first
    )
