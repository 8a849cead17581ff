"""Repeats: the trials of one setting, which differ only in the axes of `objective.over`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from ...own.search_spaces import canonical
from ..errors import counted
from ..state import Status, TrialState
from .objective import REPEATED, Metrics, Objective


@dataclass(frozen=True)
class Dropped:
    """The evidence on which a race gives a setting no further repeats."""

    cause: Literal["behind", "lost_repeat", "requirement"]
    rival: str
    """The id of a trial of the setting that it was held against."""
    repeats: int
    """On how many the two were compared."""
    chance: float = 0.0
    """That its mean would end ahead of the rival's."""
    behind: float | None = None
    """The mean of its gaps on those repeats."""
    error: float = 0.0
    freedom: int = 0
    """The standard error of that mean, and its degrees of freedom."""
    is_estimated: bool = False
    """Some gaps are from the curves of pruned trials."""
    expected: float | None = None
    """The mean score that it would be expected to have over all repeats."""


def setting_point(point: dict[str, Any], over: Collection[str]) -> dict[str, Any]:
    """A point without the axes that are averaged."""
    return {name: value for name, value in point.items() if name not in over}


def repeat_of(point: dict[str, Any], over: Collection[str]) -> str:
    """A key that trials have in common if they have the same seed and fold."""
    return canonical({name: point[name] for name in over if name in point})


def is_repeat(point: dict[str, Any], objective: Objective) -> bool:
    return not point.keys().isdisjoint(objective.over)


def setting_key(trial_id: str, point: dict[str, Any], objective: Objective) -> str:
    """A key that all repeats of a setting have, and no other trial."""
    return canonical(setting_point(point, objective.over)) if is_repeat(point, objective) else trial_id


def repeat_noun(axes: Collection[str]) -> str:
    """What to call one repeat over these axes: a seed, a fold, or just a repeat."""
    return next(iter(axes)) if len(axes) == 1 and {*axes} <= {*REPEATED} else "repeat"


def counted_repeats(count: int, axes: Collection[str]) -> str:
    """Such as `5 seeds`."""
    return counted(count, repeat_noun(axes))


def mean(values: Sequence[float]) -> float:
    """The mean, which for equal values is that very value, so that it meets a limit which they meet."""
    return values[0] if len(set(values)) == 1 else fmean(values)


def mean_metrics(each: Sequence[Metrics]) -> Metrics:
    """The mean of each metric that all repeats have a value of."""
    if len(each) < 2:
        return each[0] if each else {}
    return {name: mean([one[name] for one in each]) for name in each[0] if all(name in one for one in each)}


def mean_status(repeats: Sequence[Status], dropped: Dropped | None) -> Status:
    """The repeats of a setting as one trial, for a sampler to learn from. One that is unusable decides.

    A dropped setting may have had only easy or only hard repeats, so it has the score that the race expects.
    """
    completed = [one for one in repeats if one.state is TrialState.COMPLETED]
    score = mean([one.score or 0 for one in completed]) if completed else None
    score = dropped.expected if dropped and dropped.expected is not None else score
    unusable = next((one for one in repeats if one.has_unusable_settings), None)
    if unusable or score is None or (len(repeats) == 1 and not dropped):
        return unusable or repeats[0]
    metrics = mean_metrics([one.metrics for one in completed or repeats[:1]])
    return Status(TrialState.COMPLETED, score, metrics=dict(metrics))
