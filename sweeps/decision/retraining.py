"""Runs a built-in task's trial once more in a scratch folder, to get at its weights."""

import contextlib
import math
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from ..core.errors import InputError, Problem
from ..core.scoring.objective import FOLD
from ..core.state import Checkpoint, Status, TrialState
from ..driver.observer import Observer
from ..driver.run import RunOptions, open_registry
from ..planning.plan import Plan
from ..results import Results, TrialResult, settings_in
from ..scheduling.run import run_plan
from ..store.checkpoints import Store, checkpoint_key, open_store
from ..store.folder import SweepFolder
from ..store.trial_folder import TrialFolder
from .rerun import manifest_of, plan_again, refuse_changes, resolved_point, share_cache, stored_keys


def require_completed(trial: TrialResult, verb: str) -> None:
    """Raises InputError for a trial that has not completed."""
    if trial.state != TrialState.COMPLETED:
        raise InputError(
            Problem(f"trial {trial.id} is {trial.outcome}", f"Only a completed trial can be {verb}.")
        )


def without_layout(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if not name.startswith("parallel.")}


def refit_params(results: Results, trial: TrialResult) -> dict[str, Any]:
    """The parameters with which the trial's setting trains on the training and dev rows together.

    No rows are left to find a best step on. So under `at: best` it ends at its repeats' mean best step.
    """
    own = next(one.completed for one in settings_in(results) if trial in one.trials)
    shares = [(one.score_step or 0) / max(1, one.details.status.step) for one in own]
    return {"refit": (results.objective.at == "best" and fmean(shares)) or 1, "folds": None, FOLD: None}


@contextlib.contextmanager
def run_again(
    results: Results,
    trial: TrialResult,
    changes: dict[str, Any],
    spare_folder: Path | None,
    observer: Observer,
) -> Iterator[TrialResult]:
    """Yields the trial as it ends with these `changes` to its parameters. Raises InputError.

    It goes on from its final checkpoint if that has the weights of its score, and else trains from the start.
    Where the sweep folder cannot be written, the scratch folder is made in `spare_folder`.
    """
    refuse_changes(
        results, [trial], fix="Put it back, or first `sweep run` with `--on-change keep` or `redo`."
    )
    parent, objective, is_refit = results.details.folder, results.objective.scoring, "refit" in changes
    params = stored_keys(results).get("params", {}) | trial.details.status.overrides | changes
    point = {
        name: one
        for name, one in without_layout(resolved_point(results, trial)).items()
        if name not in changes
    }
    keys = {"params": params, "parallel": trial.layout, "checkpoint": {"keep": 0}}
    keys["objective"] = objective.to_json() | ({"at": "last"} if is_refit else {})
    plan = plan_again(results, [point], keys)
    with tempfile.TemporaryDirectory(
        prefix="again-", dir=parent.path if parent.is_writable() else spare_folder
    ) as scratch:
        folder = SweepFolder(scratch)
        share_cache(folder, parent)
        if not (
            is_refit
            or (objective.at == "last" and _start_from_checkpoint(plan, folder, results, trial, observer))
        ):
            observer.note("The weights that gave its score were not kept, so the trial is trained again.")
        again = run_plan(plan, folder, observer, RunOptions())
        if again.best is None:
            raise InputError(
                Problem(f"the trial could not be run again: {again.trials[0].error}", "Mend that first.")
            )
        yield again.best


def score_doubts(trial: TrialResult, again: TrialResult, model: str) -> list[str]:
    """A note if the rerun has another score, as it may on a GPU. `model` is what to call its weights."""
    if math.isclose(again.score or 0, trial.score or 0, rel_tol=1e-6):
        return []
    return [f"The {model} scores {again.score:.6g}, and the trial scored {trial.score:.6g}."]


def final_checkpoint(results: Results, trial: TrialResult) -> tuple[Store, Checkpoint] | None:
    """That of its last step, if it was kept. Raises InputError if it is damaged."""
    manifest, status = manifest_of(results), trial.details.status
    store = open_store(manifest.source.checkpoints, results.details.folder.trials, manifest.uid)
    saved = status.checkpoint
    if not (saved and saved.step == status.step and store.has(trial.id, status.step)):
        return None
    if damage := store.damage(trial.id, saved):
        fix = "Restore it from a copy. Without that checkpoint's folder, a built-in task is trained again."
        raise InputError(Problem(f"trial {trial.id} cannot be exported, since {damage}", fix))
    return store, saved


def _start_from_checkpoint(
    plan: Plan, folder: SweepFolder, results: Results, trial: TrialResult, observer: Observer
) -> bool:
    found = final_checkpoint(results, trial)
    if found is None or not TrialFolder(trial.dir).has_reports_before(found[1]):
        return False
    store, saved = found
    with open_registry(plan, folder, observer.note) as registry:
        again = registry.add(plan.example)
        registry.update_manifest()
        store.send(checkpoint_key(trial.id, saved.step), registry.store, checkpoint_key(again.id, saved.step))
        again.folder.path.mkdir(exist_ok=True)
        shutil.copy(TrialFolder(trial.dir).reports, again.folder.reports)
        status = Status()
        status.start_from(saved)
        registry.record(again, status)
    return True
