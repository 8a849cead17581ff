"""The sweeps of `search.learn_from`: whether each can guide this one, and its trials in this one's space."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution

from ..core.errors import InputError, Problem
from ..core.scoring.objective import Objective
from ..core.scoring.repeats import Dropped, mean_status, setting_key
from ..core.state import Status, TrialState
from ..own.search_spaces import Space, at_every_depth, flatten
from ..store.folder import SweepFolder
from ..store.journal import Journal, StoredTrial
from .sampling import DefinedSpace, Drawn, Params, optuna_params

_LEAVE_OUT = "Take it out of search.learn_from."


@dataclass(frozen=True)
class Observation:
    """A finished trial or a mean of repeats in an earlier sweep, on the axes that it shares with this one."""

    id: str
    drawn: Drawn
    status: Status


@dataclass(frozen=True)
class EarlierSweep:
    observations: list[Observation]
    completed: frozenset[str]
    """The ids of its completed trials."""


def read_earlier(path: Path, objective: Objective, space: Space) -> EarlierSweep:
    """Raises InputError, with a problem that has no place yet."""
    settings, dropped = _finished_settings(path, objective)
    trials = [own[0] for own in settings]
    completed = [one for own in settings for one in own if one.status.state is TrialState.COMPLETED]
    reported = {name for one in completed for name in one.status.metrics}
    for name in (one.metric for one in objective.also if completed and one.metric not in reported):
        raise InputError(Problem(f"{path} never reported `{name}`, which objective.also names", _LEAVE_OUT))
    known = _distributions(space) if isinstance(space, DefinedSpace) else {}
    given = [one.params if known else _on_axes(one, space) for one in trials]
    drawn = [_within(values, known) if known else optuna_params(space, values) for values in given]
    # A trial outside a range may owe its score to that. But an axis with no value in common is ignored.
    shared = {name for params, _ in drawn for name in params}
    observations = []
    for repeats, values, own in zip(settings, given, drawn, strict=True):
        why = next(filter(None, (dropped.get(one.definition.id) for one in repeats)), None)
        if own[0] and values.keys() & shared <= own[0].keys():
            status = mean_status([one.status for one in repeats], why)
            observations.append(Observation(repeats[0].definition.id, own, status))
    return EarlierSweep(observations, frozenset(one.definition.id for one in completed))


def _finished_settings(
    path: Path, objective: Objective
) -> tuple[list[list[StoredTrial]], dict[str, Dropped]]:
    """The finished trials of each setting, and the evidence of those that were dropped."""
    folder = SweepFolder(path)
    if (manifest := folder.read_manifest()) is None:
        cause = f"search.learn_from names {path}, which is not a sweep folder"
        raise InputError(
            Problem(cause, "Give a folder that `sweep run` wrote. Paths start from the sweep file's.")
        )
    if (theirs := manifest.objective.scoring) != objective.scoring:
        cause = f"{path} has another objective, {theirs}, so its scores say nothing of {objective.scoring}"
        fix = f"{_LEAVE_OUT} Or run it again with this objective, which scores its stored curves anew."
        raise InputError(Problem(cause, fix))
    stored = Journal(folder.journal).trials
    settings = defaultdict[str, list[StoredTrial]](list)
    for listed in manifest.trials:
        trial = stored.get(listed["id"])
        if trial and trial.status.is_final and trial.definition.objective.scoring == theirs:
            settings[setting_key(listed["id"], listed["point"], manifest.objective)].append(trial)
    return list(settings.values()), manifest.dropped


def _on_axes(trial: StoredTrial, space: Space) -> dict[str, Any]:
    """Its values for this space's axes, whether it searched them or held them fixed."""
    definition = trial.definition
    values = at_every_depth(definition.params) | flatten(definition.layout, "parallel.") | definition.point
    return {axis.name: values[axis.name] for axis in space.axes if axis.name in values.keys() - space.undrawn}


def _distributions(space: DefinedSpace) -> dict[str, BaseDistribution]:
    """As far as the points that it has drawn so far show them."""
    return {name: one for _, distributions in space.drawn.values() for name, one in distributions.items()}


def _within(params: Params, known: Mapping[str, BaseDistribution]) -> Drawn:
    inside = {}
    for name in params.keys() & known.keys():
        with contextlib.suppress(ValueError):
            optuna.trial.create_trial(params={name: params[name]}, distributions={name: known[name]}, value=0)
            inside[name] = known[name]
    return {name: params[name] for name in sorted(inside)}, dict(sorted(inside.items()))
