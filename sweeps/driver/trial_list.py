"""Which trials belong to a sweep when a run starts, which starts it lacks, and their order."""

import dataclasses
import random

from ..own.search_spaces import Point
from ..planning.plan import Plan
from ..planning.sampling import DefinedSpace, Params, with_secrets
from ..planning.starts import among
from .registry import TrialRegistry
from .sweep_trial import SweepTrial


def add_trials(plan: Plan, registry: TrialRegistry, lost: list[Point]) -> None:
    """A search goes on from every stored trial that it could have drawn itself, and from those `lost`."""
    for planned in plan.samples:
        plan.prepare(planned, registry.folder.cache)
    for place, planned in enumerate(plan.trials):
        registry.add(planned).is_wanted = place < plan.first
    for stored in registry.journal.trials.values() if plan.to_sample else ():
        point = with_secrets(plan.space, stored.definition.point, stored.params)
        if isinstance(plan.space, DefinedSpace):
            plan.space.recall(stored.params)
        admitted = plan.admit(point) if point in plan.space else None
        if admitted and admitted.id == stored.definition.id:
            registry.add(admitted)
    for point in lost if plan.to_sample else ():
        if point in plan.space and (admitted := plan.admit(point)) and admitted.id not in registry.trials:
            registry.add(admitted)


def unmet_starts(plan: Plan, registry: TrialRegistry) -> list[Params]:
    """Under an adaptive sampler, the points of `search.start` that no trial is at."""
    if not (plan.to_sample and plan.starts):
        return []
    matched = among(plan.starts, plan.space, [trial.planned for trial in registry.trials.values()], 0)
    return [start for start, trial in zip(plan.starts, matched, strict=True) if trial is None]


def missing_trials(trials: list[SweepTrial], shuffle_seed: int | None) -> list[SweepTrial]:
    """The starts come first. Others of one layout are kept together, since another layout needs new ranks."""
    if shuffle_seed is not None:
        # Where an axis runs from bad to good, each trial in file order would lead, and none be pruned.
        random.Random(shuffle_seed).shuffle(trials)
    unfinished = [trial for trial in trials if not trial.status.is_final]
    return sorted((one for one in unfinished if one.is_wanted), key=lambda one: one.position) + sorted(
        (one for one in unfinished if not one.is_wanted),
        key=lambda one: dataclasses.astuple(dataclasses.replace(one.planned.layout, zero=0)),
    )
