"""Works out what is missing: which stored trials still stand, and which must run."""

import dataclasses
from collections.abc import Callable
from typing import Literal

from ..core.errors import InputError, Problem, counted
from ..core.state import Status, TrialState
from ..store.folder import Manifest
from .edits import differences
from .registry import TrialRegistry
from .sweep_trial import SweepTrial

OnChange = Literal["keep", "redo"]


def reconcile(
    registry: TrialRegistry,
    earlier: Manifest | None,
    prunes: bool,
    on_change: OnChange | None,
    retry_failed: bool,
    note: Callable[[str], None],
) -> None:
    """Brings what the journal has of the sweep's trials up to date."""
    stored = [trial for trial in registry.trials.values() if trial.stored]
    _refuse_silent_change(stored, on_change)
    if earlier and (edits := list(differences(earlier.settings, registry.manifest.settings))):
        note("\n".join(["Changed since the last run:", *edits]))
    reasons = [_update(registry, trial, on_change, retry_failed, prunes) for trial in stored]
    for reason in dict.fromkeys(filter(None, reasons)):
        note(f"{counted(reasons.count(reason), 'trial')}: {reason}.")
    for one in registry.journal.trials.values():
        if one.status.state is TrialState.RUNNING:  # its driver was killed
            one.status.suspend()
            registry.journal.save(one)
    if removed := len(registry.journal.trials.keys() - registry.trials.keys()):
        note(
            f"{counted(removed, 'trial')} of earlier runs: no longer in the sweep, so stored but not ranked."
        )

    missing = [trial for trial in registry.trials.values() if not trial.status.is_final]
    for trial in missing:
        if trial.status.checkpoint and not registry.has_checkpoint(trial):
            trial.status.checkpoint = None
            trial.status.suspend()


def _changes(trial: SweepTrial) -> set[str]:
    assert trial.stored
    then, now = trial.stored.definition.fingerprint, trial.prepared.fingerprint
    return {name for name in then.keys() | now.keys() if then.get(name) != now.get(name)}


def _has_work(status: Status) -> bool:
    return status.state is not TrialState.FAILED and (status.is_final or status.checkpoint is not None)


def _refuse_silent_change(trials: list[SweepTrial], on_change: OnChange | None) -> None:
    affected = [trial for trial in trials if _changes(trial) and _has_work(trial.status)]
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
    registry: TrialRegistry, trial: SweepTrial, on_change: OnChange | None, retry_failed: bool, prunes: bool
) -> str | None:
    """Restores a trial or sets its results aside, as the sweep's edits ask. Returns what was done and why."""
    assert trial.stored
    status = dataclasses.replace(trial.status)
    is_changed = bool(_changes(trial))
    is_rejudged = trial.stored.definition.objective != vars(registry.objective)

    def redo(why: str) -> str:
        registry.record(trial, Status(), anew=True)
        return f"to run again, since {why}"

    if is_changed and (on_change == "redo" or not _has_work(status)):
        return redo("the code or data changed")
    if is_rejudged and status.state is TrialState.COMPLETED:
        curve = registry.read_curve(trial)
        if curve.score is None or curve.divergence:
            return redo("the new objective has no value there")
        status.score_again(curve)
        registry.record(trial, status)
        return "scored again under the new objective"
    if is_rejudged:
        return redo("the objective changed")
    if (
        status.state is TrialState.PRUNED and not prunes and not status.error
    ):  # not one that was stopped by hand
        return redo("pruning is now off")
    if retry_failed and status.state in (TrialState.FAILED, TrialState.PRUNED) and status.error:
        status.retry()
        registry.record(trial, status)
        return "failed or stopped before, to be tried again"
    if is_changed:
        registry.record(trial, status)
        return "kept, though the code or data changed"
    return None
