"""Ranks the trials that were read from sweep folders, and gives each what only the whole ranking can tell."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from ..core.scoring.objective import Objective
from ..core.scoring.outlook import chances, likeliest
from ..core.scoring.ranking import Setting, pareto_front, rank, ranked_settings
from ..core.scoring.repeats import Dropped
from ..core.state import TrialState
from .trial_result import TrialResult

_Key = tuple[str, str]
"""A trial's sweep and its id."""


def with_dropped(
    trials: list[TrialResult], dropped: Mapping[str, Dropped], objective: Objective
) -> list[TrialResult]:
    """Marks the trials of the dropped settings. Those that would be pending count as pruned."""
    marked = {}
    for setting in ranked_settings(trials, objective) if dropped else ():
        why = next((dropped[one.id] for one in setting.trials if one.id in dropped), None)
        waiting = [one for one in setting.trials if one.state == TrialState.PENDING]
        left_out = {one.id for one in waiting if not (one.is_added or one.details.status.is_spared)}
        if not (why and (left_out or any(one.pruned for one in setting.trials))):
            continue
        paces = [pace for one in setting.trials if (pace := one.details.status.pace)]
        unrun = {
            "state": TrialState.PRUNED.value,
            "waiting_for": None,
            "seconds_to_finish": fmean(paces) if paces else None,
        }
        for trial in setting.trials:
            changes: dict[str, Any] = unrun if trial.id in left_out else {}
            marked[trial.id] = replace(trial, details=replace(trial.details, dropped=why), **changes)
    return [marked.get(one.id, one) for one in trials]


def ranked(trials: list[TrialResult], objective: Objective) -> tuple[list[TrialResult], list[TrialResult]]:
    """The trials best first, with their means, front and chances; and the few that are worth finishing."""
    settings = ranked_settings(trials, objective)
    front = {_key(one) for setting in pareto_front(trials, objective) for one in setting.completed}
    best = settings[0].completed[0].details.status if settings and settings[0].can_win else None
    found = chances({_key(one): one.details.status for one in trials}, best, objective)
    marked: dict[_Key, TrialResult] = {}
    hopes: dict[_Key, float] = {}
    for setting in settings:
        own = _chances(setting, found)
        hopes |= {max(own, key=own.__getitem__): max(own.values())} if own else {}
        mean, broken = setting.score if len(setting.trials) > 1 else None, setting.broken
        for trial in setting.trials:
            key = _key(trial)
            marks: dict[str, Any] = {
                "mean": mean,
                "is_on_front": key in front,
                "chance_of_winning": own.get(key),
            }
            marks["broken"] = broken if trial.state == TrialState.COMPLETED else []
            is_marked = all(getattr(trial, name) == value for name, value in marks.items())
            marked[key] = trial if is_marked else replace(trial, **marks)
    return [marked[_key(one)] for one in rank(trials, objective)], [marked[key] for key in likeliest(hopes)]


def _key(trial: TrialResult) -> _Key:
    return trial.sweep, trial.id


def _chances(setting: Setting[TrialResult], by_curve: Mapping[_Key, float]) -> dict[_Key, float]:
    """Those of its pruned trials. In a dropped setting, each has the setting's."""
    if why := setting.trials[0].details.dropped:
        pruned = (one for one in setting.trials if one.state == TrialState.PRUNED)
        return {_key(one): why.chance for one in pruned if not one.details.status.is_stopped_by_user}
    return {_key(one): by_curve[_key(one)] for one in setting.trials if _key(one) in by_curve}
