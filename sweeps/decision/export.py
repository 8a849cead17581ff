"""`sweep export`: a trial's model, its predictions, and a sweep file that reproduces it."""

import io
import math
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ..core.errors import InputError, Problem
from ..core.secrets.names import SECRET_NAME
from ..core.secrets.redaction import HIDDEN, redacted
from ..core.state import Checkpoint, Status, TrialState
from ..core.template import join_words
from ..driver.observer import Observer
from ..driver.run import RunOptions, open_registry
from ..file.settings import Settings
from ..planning.plan import Plan
from ..results import Results, TrialResult
from ..results.comparison import confirmed_instead
from ..scheduling.run import run_plan
from ..store.checkpoints import Store, checkpoint_key, open_store
from ..store.folder import SweepFolder
from ..store.outputs import new_folder
from ..store.secrets.files import hide_in_folder
from ..store.trial_folder import TrialFolder
from .dtype import Dtype, convert
from .rerun import (
    hidden_keys,
    in_this_project,
    manifest_of,
    plan_again,
    refuse_changes,
    resolved_point,
    share_cache,
    stored_keys,
    written_env,
)
from .trial_secrets import redactor_of
from .weights import Scored, copy_own_weights, copy_task_model, has_only_own_format


def export(
    results: Results,
    trial: TrialResult,
    target: Path,
    observer: Observer,
    dtype: Dtype | None = None,
    merge: bool = False,
) -> list[str]:
    """Returns what the user should know of it. The folder appears only once it is whole."""
    if trial.state != TrialState.COMPLETED:
        raise InputError(
            Problem(f"trial {trial.id} is {trial.outcome}", "Only a completed trial can be exported.")
        )
    with new_folder(target) as draft:
        notes = _copy_weights(results, trial, draft, observer)
        notes += [f"It breaks the requirement {text}." for text in trial.broken]
        if (other := confirmed_instead(results)) and other.id != trial.id:
            notes.append(f"`sweep confirm` found {other.name} clearly better. That is trial {other.id}.")
        notes += _merge_adapter(results, draft) if merge else []
        notes += convert(draft, dtype) if dtype else []
        (draft / "sweep.yaml").write_text(_sweep_file(results, trial), encoding="utf-8")
        if hidden := hide_in_folder(draft, redactor_of(results, trial)):  # last, so that it sees every file
            notes.append(f"Secrets were replaced with stars in {', '.join(hidden)}.")
        for weights in draft.rglob("*.safetensors"):  # the library makes them private
            shutil.copymode(draft / "sweep.yaml", weights)
    return notes


def _copy_weights(results: Results, trial: TrialResult, into: Path, observer: Observer) -> list[str]:
    def fetch_checkpoint(folder: Path) -> bool:
        if found := _checkpoint(results, trial):
            found[0].get(checkpoint_key(trial.id, found[1].step), folder)
        return found is not None

    manifest = results.details.manifest
    if manifest.is_built_in:
        return [] if copy_task_model(trial.dir, into) else _run_again(results, trial, into, observer)
    # Weights that a script wrote in a format of its own go before those that a hook has kept.
    fetch = None if manifest.settings.command and has_only_own_format(trial.dir) else fetch_checkpoint
    last_step = trial.details.status.loaded_step or trial.details.status.step
    is_best = results.objective.at == "best"
    scored = Scored(trial.score_step if is_best else last_step, last_step)
    if (notes := copy_own_weights(trial.dir, fetch, into, scored)) is not None:
        return notes
    cause = f"trial {trial.id} has no weights to export: no file of them in {trial.dir}, no final checkpoint"
    fix = (
        "Have it write its model into its trial folder, or pass `total` and `save` to `report`. A sweep "
        "keeps the final checkpoints of its best `checkpoint.keep` trials, as they ranked when they ended."
    )
    raise InputError(Problem(cause, fix))


def _merge_adapter(results: Results, folder: Path) -> list[str]:
    if not results.details.manifest.is_built_in:
        fix = "Leave it out, and merge a script's adapter with PEFT's `merge_and_unload`."
        raise InputError(Problem("--merge is for the built-in tasks", fix))
    from ..own.trainables import merge_adapter

    return merge_adapter(folder)


def _run_again(results: Results, trial: TrialResult, into: Path, observer: Observer) -> list[str]:
    """Has the trial write its model: from its final checkpoint if that will do, and else from the start."""
    refuse_changes(
        results, [trial], fix="Put it back, or first `sweep run` with `--on-change keep` or `redo`."
    )
    parent, notes = results.details.folder, []
    params = stored_keys(results).get("params", {}) | trial.details.status.overrides | {"save_model": True}
    point = _without_layout(resolved_point(results, trial))
    overrides = {"params": params, "parallel": trial.layout, "objective": results.objective.scoring.to_json()}
    plan = plan_again(results, [point], overrides | {"checkpoint": {"keep": 0}})
    place = parent.path if parent.is_writable() else into.parent
    with tempfile.TemporaryDirectory(prefix="exporting-", dir=place) as scratch:
        folder = SweepFolder(scratch)
        share_cache(folder, parent)
        is_of_last = results.objective.at == "last"
        if not (is_of_last and _start_from_checkpoint(plan, folder, results, trial, observer)):
            observer.note("The weights that gave its score were not kept, so the trial is trained again.")
        again = run_plan(plan, folder, observer, RunOptions())
        if again.best is None:
            raise InputError(
                Problem(f"the trial could not be run again: {again.trials[0].error}", "Mend that first.")
            )
        if not math.isclose(again.best.score or 0, trial.score or 0, rel_tol=1e-6):
            notes.append(
                f"The exported model scores {again.best.score:.6g}, and the trial scored {trial.score:.6g}."
            )
        copy_task_model(again.best.dir, into)
    return notes


def _without_layout(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if not name.startswith("parallel.")}


def _checkpoint(results: Results, trial: TrialResult) -> tuple[Store, Checkpoint] | None:
    """That of its last step, if it was kept."""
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
    found = _checkpoint(results, trial)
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


def _sweep_file(results: Results, trial: TrialResult) -> str:
    """The exported folder may be moved, so its paths are absolute."""
    manifest, keys = manifest_of(results), stored_keys(results)
    home = Path(manifest.source.folder)
    params = _without_layout(in_this_project(results, trial.params))
    keys |= {
        "name": f"{manifest.name}-best",
        "params": params | trial.details.status.overrides,
        "objective": results.objective.to_json(),
        "prune": "none",
    }
    if trial.details.ranks > 1 or "parallel" in keys:
        keys["parallel"] = {
            name: size
            for name, size in trial.layout.items()
            if size not in (0, 1) or (size and name in ("zero", "sequence"))
        }
    keys |= _absolute_paths(manifest.settings, home)
    env = {name: value for name, value in written_env(results).items() if not SECRET_NAME.search(name)}
    lines = [f"# Trial {trial.id} of the sweep {manifest.name}: {results.objective.metric} {trial.score!r}."]
    if missing := [name for name in manifest.settings.env if name not in env]:
        lines.append(f"# It also had these under `env`: {', '.join(missing)}.")
    if manifest.source.is_function:
        lines.append("# Its trainable was a function object. Name it here as file.py:function.")
    public = redacted(keys | ({"env": env} if env else {}))
    if hidden := hidden_keys(public):
        lines.append(f"# Put the secrets back in place of {HIDDEN}: {', '.join(hidden)}.")
    text, yaml = io.StringIO(), YAML()
    yaml.width = 4096
    yaml.dump(public, text)
    return "\n".join([*lines, text.getvalue()])


def _absolute_paths(settings: Settings, project: Path) -> dict[str, Any]:
    """The keys to replace, so that a sweep file works outside its `project` folder."""
    keys: dict[str, Any] = {
        key: [one if one.startswith("~") else str(project / one) for one in paths]
        for key, paths in (("watch", settings.watch), ("ignore", settings.ignore))
        if paths
    }
    if not settings.command:
        return keys | (
            {"trainable": str(project / settings.trainable)} if ".py:" in settings.trainable else {}
        )
    keys |= {"command": join_words(settings.command), "workdir": str(project / (settings.workdir or ""))}
    if isinstance(settings.config, str):
        keys["config"] = str(project / settings.config)
    if (python := settings.python) and "/" in python and python[0] not in "~$":
        keys["python"] = str(project / python)
    return keys
