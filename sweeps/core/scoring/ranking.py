"""The one ranking of a sweep's trials. Whatever needs to know which is best asks here.

Its unit is the setting: trials that differ only in the axes of `objective.over` count by their means, for
the score, the requirements and the further objectives alike. Without such axes, each trial is a setting.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter, le
from typing import Any, Generic, Protocol, TypeVar

from ..state import TrialState
from .objective import Metrics, Objective, broken, is_feasible, shortfalls
from .repeats import mean, mean_metrics, setting_key, setting_point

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


def setting_of(trial: Rankable, objective: Objective) -> str:
    return setting_key(trial.id, trial.point, objective)


def _cost(trial: Rankable, objective: Objective) -> float:
    return math.inf if trial.score is None else objective.cost(trial.score)


def further_costs(metrics: Metrics, objective: Objective) -> tuple[float, ...]:
    """The cost in each of `objective.also`. One that has no value is infinite."""
    return tuple(
        one.cost(metrics[one.metric]) if one.metric in metrics else math.inf for one in objective.also
    )


class Setting(Generic[T]):
    """All trials of one setting, with the means of those that have completed."""

    def __init__(self, trials: list[T], objective: Objective) -> None:
        self.trials, self._objective = trials, objective
        self.completed = sorted(
            (one for one in trials if one.state == TrialState.COMPLETED),
            key=lambda one: (_cost(one, objective), further_costs(one.metrics, objective)),
        )
        """Best first."""
        self.share = len(self.completed) / len(trials)
        costs = [_cost(one, objective) for one in self.completed] or [math.inf]
        self.costs = (mean(costs), *(further_costs(self.metrics, objective) if objective.also else ()))
        """The mean in each objective, on a scale where lower is better."""
        self.can_win = bool(self.completed) and (
            not objective.require or is_feasible(objective, self.metrics)
        )

    @functools.cached_property
    def metrics(self) -> Metrics:
        return mean_metrics([one.metrics for one in self.completed])

    @property
    def score(self) -> float | None:
        return self._objective.cost(self.costs[0]) if math.isfinite(self.costs[0]) else None

    @property
    def point(self) -> dict[str, Any]:
        return setting_point(self.trials[0].point, self._objective.over)

    @property
    def broken(self) -> list[str]:
        """The requirements that its means break."""
        is_broken = self.completed and not self.can_win
        return broken(self._objective, self.metrics, len(self.completed) > 1) if is_broken else []

    @property
    def place(self) -> tuple[float, ...]:
        """Sorts those that can win first, then those that break a requirement, the nearest first.

        A mean that lacks a diverged seed or a hard fold is too good, so a setting comes after those with a
        larger share of completed trials. Further objectives break a tie.
        """
        if not self.completed:
            return (2,)
        if self.can_win:
            return 0, -self.share, *self.costs, _cost(self.completed[0], self._objective)
        return 1, -self.share, sum(shortfalls(self._objective, self.metrics).values()), self.costs[0]


def ranked_settings(trials: Iterable[T], objective: Objective) -> list[Setting[T]]:
    """The settings of these trials, best first, and in a tie as they were given."""
    grouped: defaultdict[tuple[str, str], list[T]] = defaultdict(list)
    for trial in trials:
        grouped[trial.sweep, setting_of(trial, objective)].append(trial)
    return sorted((Setting(own, objective) for own in grouped.values()), key=attrgetter("place"))


def rank(trials: Sequence[T], objective: Objective) -> list[T]:
    """Sorts trials best first: the completed ones by their settings, and then the rest.

    Scores at different points of a schedule, or on other rows, do not compare. So the rest are sorted by
    those before their score.
    """
    others = sorted(
        (trial for trial in trials if trial.state != TrialState.COMPLETED),
        key=lambda one: (
            _STATE_ORDER[one.state],
            -round(one.progress, 1),
            one.sample_rows,
            _cost(one, objective),
        ),
    )
    return [trial for setting in ranked_settings(trials, objective) for trial in setting.completed] + others


def best_setting(trials: Iterable[T], objective: Objective) -> Setting[T] | None:
    return next((one for one in ranked_settings(trials, objective)[:1] if one.can_win), None)


def winner(trials: Sequence[T], objective: Objective) -> T | None:
    """The best trial of the best setting, if any can win."""
    return best.completed[0] if (best := best_setting(trials, objective)) else None


def contenders(settings: Iterable[Setting[T]]) -> list[Setting[T]]:
    """Those of the `ranked_settings` that can win, and have completed as many repeats as any."""
    feasible = [one for one in settings if one.can_win]
    return [one for one in feasible if one.share == feasible[0].share]


def tied(ranked: Iterable[Setting[T]]) -> list[Setting[T]]:
    """The others of the `ranked_settings` whose score is exactly that of the best."""
    settings = contenders(ranked)
    return [one for one in settings[1:] if one.costs[0] == settings[0].costs[0]]


def pareto_front(trials: Sequence[T], objective: Objective) -> list[Setting[T]]:
    """The `contenders` that no other equals or beats in every objective, and beats in one.

    Without `objective.also` it is empty.
    """
    front: list[Setting[T]] = []
    for own in contenders(ranked_settings(trials, objective)) if objective.also else ():
        is_beaten = any(one.costs != own.costs and all(map(le, one.costs, own.costs)) for one in front)
        if not (is_beaten or math.inf in own.costs):
            front.append(own)
    return front


def may_end_in_top(
    trials: Sequence[T], objective: Objective, count: int, is_open: Callable[[list[T]], bool]
) -> list[T]:
    """The completed trials that are among the best `count`, and then those that could still come to be.

    `is_open` says of a setting's trials whether its mean may yet change. `trials` must have all trials of
    each setting that it has one of.
    """
    decided: list[T] = []
    undecided: list[T] = []
    for setting in ranked_settings(trials, objective):
        (undecided if is_open(setting.trials) else decided).extend(setting.completed[:count])
    return decided[:count] + undecided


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
