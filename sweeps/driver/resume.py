"""Works out what is missing: which stored trials still stand, and which must run."""

import dataclasses
import random
from collections.abc import Callable
from typing import Literal

from ..core.errors import InputError, Problem, counted
from ..core.state import Status, TrialState
from ..planning.sampling import DefinedSpace
from ..policies.registry import make_policy
from .edits import differences
from .registry import SweepTrial, TrialRegistry

OnChange = Literal["keep", "redo"]


def reconcile(
    registry: TrialRegistry, on_change: OnChange | None, retry_failed: bool, note: Callable[[str], None]
) -> list[SweepTrial]:
    """Enrols the sweep's trials, brings their records up to date, and returns those to run, in order."""
    _enrol(registry)
    stored = [member for member in registry.members.values() if member.stored]
    _refuse_silent_change(stored, on_change)
    if registry.earlier and (
        edits := list(differences(registry.earlier.settings, registry.plan.public_settings()))
    ):
        note("\n".join(["Changed since the last run:", *edits]))
    prunes = make_policy(registry.plan.prune, registry.plan.objective, 0).prunes
    reasons = [_update(registry, member, on_change, retry_failed, prunes) for member in stored]
    for reason in dict.fromkeys(filter(None, reasons)):
        note(f"{counted(reasons.count(reason), 'trial')}: {reason}.")
    for trial in registry.record.trials.values():
        if trial.status.state is TrialState.RUNNING:  # its driver was killed
            trial.status.suspend()
            registry.record.save(trial)
    if removed := len(registry.record.trials.keys() - registry.members.keys()):
        note(
            f"{counted(removed, 'trial')} of earlier runs: no longer in the sweep, so stored but not ranked."
        )

    missing = [member for member in registry.members.values() if not member.status.is_final]
    for member in missing:
        if member.status.checkpoint and not registry.has_checkpoint(member):
            member.status.checkpoint = None
            member.status.suspend()
    if prunes:
        # Where an axis runs from bad to good, each trial in file order would lead, and none be pruned.
        order = list(registry.members)
        random.Random(registry.plan.settings.search.seed).shuffle(order)
        places = {trial_id: place for place, trial_id in enumerate(order)}
        missing.sort(key=lambda member: places[member.trial.id])
    return sorted(
        missing, key=lambda member: dataclasses.astuple(dataclasses.replace(member.trial.layout, zero=0))
    )


def _enrol(registry: TrialRegistry) -> None:
    plan = registry.plan
    for trial in plan.probes:
        plan.prepare(trial, registry.folder.cache)
    for trial in plan.trials:
        registry.enrol(trial)
    if plan.to_sample:  # a search goes on from every stored trial that it could have drawn itself
        for stored in list(registry.record.trials.values()):
            point = stored.definition.point
            if isinstance(plan.space, DefinedSpace):
                plan.space.recall(stored.params)
            admitted = plan.admit(point) if point in plan.space else None
            if admitted and admitted.id == stored.definition.id:
                registry.enrol(admitted)


def _changes(member: SweepTrial) -> set[str]:
    assert member.stored
    then, now = member.stored.definition.fingerprint, member.prepared.fingerprint
    return {name for name in then.keys() | now.keys() if then.get(name) != now.get(name)}


def _has_work(status: Status) -> bool:
    return status.state is not TrialState.FAILED and (status.is_final or status.checkpoint is not None)


def _refuse_silent_change(members: list[SweepTrial], on_change: OnChange | None) -> None:
    affected = [member for member in members if _changes(member) and _has_work(member.status)]
    if affected and on_change is None:
        changes = sorted(set().union(*map(_changes, affected)))
        raise InputError(
            Problem(
                f"{' and '.join(changes)} changed since {counted(len(affected), 'trial')} of this sweep ran",
                "Add `--on-change keep` to keep their results, or `--on-change redo` to run them again "
                "(from Python, `run(on_change=...)`).",
            )
        )


def _update(
    registry: TrialRegistry, member: SweepTrial, on_change: OnChange | None, retry_failed: bool, prunes: bool
) -> str | None:
    """Restores a trial or sets its results aside, as the sweep's edits ask. Returns what was done and why."""
    assert member.stored
    status = dataclasses.replace(member.status)
    is_changed = bool(_changes(member))
    is_rejudged = member.stored.definition.objective != vars(registry.plan.objective)

    def redo(why: str) -> str:
        registry.store_trial(member, Status(), anew=True)
        return f"to run again, since {why}"

    if is_changed and (on_change == "redo" or not _has_work(status)):
        return redo("the code or data changed")
    if is_rejudged and status.state is TrialState.COMPLETED:
        curve = registry.read_curve(member)
        if curve.score is None or curve.divergence:
            return redo("the new objective has no value there")
        status.score_again(curve)
        registry.store_trial(member, status)
        return "scored again under the new objective"
    if is_rejudged:
        return redo("the objective changed")
    if (
        status.state is TrialState.PRUNED and not prunes and not status.error
    ):  # not one that was stopped by hand
        return redo("pruning is now off")
    if retry_failed and status.state in (TrialState.FAILED, TrialState.PRUNED) and status.error:
        status.retry()
        registry.store_trial(member, status)
        return "failed or stopped before, to be tried again"
    if is_changed:
        registry.store_trial(member, status)
        return "kept, though the code or data changed"
    return None
