"""`sweep export`: a trial's model, its predictions, and a sweep file that reproduces it."""

import io
import shlex
import shutil
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from ..core.durability import read_json
from ..core.errors import InputError, Problem
from ..core.secrets.names import SECRET_NAME
from ..core.secrets.redaction import HIDDEN, redacted
from ..core.template import join_words
from ..driver.observer import Observer
from ..file.settings import Settings
from ..own.search_spaces import canonical
from ..results import Results, TrialResult, setting_name
from ..results.confirmation import confirmed_instead
from ..store.checkpoints import checkpoint_key
from ..store.outputs import new_folder
from ..store.provenance import run_at
from ..store.secrets.files import hide_in_folder
from ..store.trial_folder import TrialFolder
from .dtype import Dtype, convert
from .rerun import (
    hidden_keys,
    in_this_project,
    manifest_of,
    stored_keys,
    written_env,
)
from .retraining import (
    final_checkpoint,
    refit_params,
    require_completed,
    run_again,
    score_doubts,
    without_layout,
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
    refit: bool = False,
) -> list[str]:
    """Returns what the user should know of it. The folder appears only once it is whole."""
    require_completed(trial, "exported")
    is_built_in = results.details.manifest.is_built_in
    if refit and not is_built_in:
        fix = "Leave it out. The export's sweep.yaml has the setting, to run your code on all the data."
        raise InputError(Problem("--refit is for the built-in tasks, whose data sweep knows", fix))
    changes = refit_params(results, trial) if refit else {}
    with new_folder(target) as draft:
        if is_built_in:
            notes = _task_model(results, trial, draft, observer, changes)
        else:
            notes = _copy_weights(results, trial, draft)
        notes += [] if refit else _repeat_notes(results, trial)
        notes += [f"It breaks the requirement {text}." for text in trial.broken]
        if (other := confirmed_instead(results)) and other.id != trial.id:
            name = setting_name(results, other)
            notes.append(f"`sweep confirm` found {name} clearly better. That is trial {other.id}.")
        notes += _merge_adapter(results, draft) if merge else []
        notes += convert(draft, dtype) if dtype else []
        (draft / "sweep.yaml").write_text(_sweep_file(results, trial, changes), encoding="utf-8")
        if hidden := hide_in_folder(draft, redactor_of(results, trial)):  # last, so that it sees every file
            notes.append(f"Secrets were replaced with stars in {', '.join(hidden)}.")
        for weights in draft.rglob("*.safetensors"):  # the library makes them private
            shutil.copymode(draft / "sweep.yaml", weights)
    return notes


def _repeat_notes(results: Results, trial: TrialResult) -> list[str]:
    if trial.mean is None:
        return []
    scores = f"It scored {trial.score:.4g}, and the mean of its setting, {trial.mean:.4g}, is what to expect."
    has_folds = results.details.manifest.is_built_in and trial.params.get("folds")
    return [f"{scores}{' It has not learnt its own fold: `--refit` trains on all rows.' * bool(has_folds)}"]


def _cleaning(trial: TrialResult) -> str | None:
    """What `sweep clean` has done to the trial, if anything."""
    if not (record := TrialFolder(trial.dir).cleaned).exists():
        return None
    return f"`sweep clean` deleted the weights of trial {trial.id} on {read_json(record).get('date')}"


def _copy_weights(results: Results, trial: TrialResult, into: Path) -> list[str]:
    def fetch_checkpoint(folder: Path) -> bool:
        if found := final_checkpoint(results, trial):
            found[0].get(checkpoint_key(trial.id, found[1].step), folder)
        return found is not None

    manifest = results.details.manifest
    # Weights that a script wrote in a format of its own go before those that a hook has kept.
    fetch = None if manifest.settings.command and has_only_own_format(trial.dir) else fetch_checkpoint
    if cleaning := _cleaning(trial):
        if not final_checkpoint(results, trial):
            values = shlex.join(f"--set=params.{name}={canonical(one)}" for name, one in trial.point.items())
            raise InputError(
                Problem(cleaning, f"To train it again, run the sweep with a new `--dir` and {values}")
            )
        fetch = fetch_checkpoint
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


def _task_model(
    results: Results, trial: TrialResult, into: Path, observer: Observer, refit: dict[str, Any]
) -> list[str]:
    """Has a built-in task write its model, unless it has. `refit` are the parameters of a refit, if any."""
    if cleaning := _cleaning(trial):
        observer.note(f"{cleaning}.")
    elif not refit and copy_task_model(trial.dir, into):
        return []
    with run_again(results, trial, refit | {"save_model": True}, into.parent, observer) as again:
        copy_task_model(again.dir, into)
    if refit:
        (into / "answers.json").unlink(missing_ok=True)  # those are to prompts that it has learnt
        return [
            "It was trained anew on the training and dev rows together, so it has no dev score of its own."
        ]
    return score_doubts(trial, again, "exported model")


def _sweep_file(results: Results, trial: TrialResult, refit: dict[str, Any]) -> str:
    """The exported folder may be moved, so its paths are absolute."""
    manifest, keys = manifest_of(results), stored_keys(results)
    home = Path(manifest.source.folder)
    params = without_layout(in_this_project(results, trial.params)) | refit
    keys |= {
        "name": f"{manifest.name}-best",
        "params": params | trial.details.status.overrides,
        "objective": (results.objective.scoring if refit else results.objective).to_json()
        | ({"at": "last"} if refit else {}),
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
    lines += [
        "# With `refit` it learns the dev rows too, so the score of a run of this file says nothing."
    ] * bool(refit)
    if run := run_at(manifest.runs, trial.details.status):
        lines.append(f"# It was trained with {run}.")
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
    files = {"config": settings.config, "base_config": settings.base_config}
    keys |= {key: str(project / file) for key, file in files.items() if isinstance(file, str)}
    if (python := settings.python) and "/" in python and python[0] not in "~$":
        keys["python"] = str(project / python)
    return keys
