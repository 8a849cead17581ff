"""What a report says beyond the ranking."""

from typing import Any

from ..core.state import TrialState
from ..own.search_spaces import canonical, flatten
from . import Results, TrialResult, has_repeats
from .comparison import compare
from .confirmation import stored_verdict


def evidence(results: Results) -> dict[str, Any] | None:
    """What `sweep confirm` found, if that still holds; or else what the sweep's own repeats say."""
    return stored_verdict(results) or own_verdict(results)


def own_verdict(results: Results) -> dict[str, Any] | None:
    """The comparison of the settings over their seeds and folds, if they have any and one can win."""
    return compare(results) if results.best and has_repeats(results) else None


def settings_of(trial: TrialResult) -> dict[str, Any]:
    """A trial's parameters and its point, by dotted name."""
    return flatten(trial.params) | trial.point


def differing_settings(results: Results) -> list[str]:
    """The axes and then, among several sweeps, the parameters that they fix at different values."""
    axes = dict.fromkeys(name for trial in results.trials for name in trial.point)
    fixed = [settings_of(part.trials[0]) for part in results.details.parts if part.trials]
    others = (
        name for one in fixed for name in one if not any(f"{name}.".startswith(f"{axis}.") for axis in axes)
    )
    return [
        *axes,
        *(name for name in dict.fromkeys(others) if len({canonical(one.get(name)) for one in fixed}) > 1),
    ]


def share_saved(trials: list[TrialResult]) -> float | None:
    """The share that pruning saved, of the compute that the finished trials would have taken in full."""
    ended = [trial for trial in trials if trial.state in (TrialState.COMPLETED, TrialState.PRUNED)]
    paces = [trial.details.status.pace or trial.seconds_to_finish or 0 for trial in ended]
    weights = [pace * trial.details.ranks for pace, trial in zip(paces, ended, strict=True)]
    weights = weights if all(weights) else [1.0] * len(ended)
    unrun = sum(
        weight * (1 - trial.progress)
        for weight, trial in zip(weights, ended, strict=True)
        if not trial.early_stop_step
    )
    return unrun / sum(weights) if ended else None


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
