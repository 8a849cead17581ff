"""`sweep export --register`: adds an exported folder to MLflow's model registry."""

import json
import logging
import os
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from ..core.errors import InputError, Problem
from ..core.quiet import QUIET_MLFLOW
from ..results import Results, TrialResult
from .local_store import allow_missing_locks, follow_move

_TASKS = {
    "ForCausalLM": "text-generation",
    "LMHeadModel": "text-generation",
    "ForSequenceClassification": "text-classification",
    "ForTokenClassification": "token-classification",
    "ForMaskedLM": "fill-mask",
}
"""The pipeline of a model, by how the name of its class ends."""


def register(results: Results, trial: TrialResult, folder: Path, name: str) -> str:
    """Adds the folder to the trial's run, and to MLflow's model registry. Returns the version."""
    os.environ.update(QUIET_MLFLOW)
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    if trial.mlflow_run_id is None:
        raise InputError(Problem(f"trial {trial.id} is not in MLflow yet", "`sweep run` catches MLflow up."))
    if results.tracking_uri == (sweep_folder := results.details.folder).tracking_uri:
        try:
            sweep_folder.require_writable()
        except InputError as error:
            cause = f"the model is in {folder}, but is not registered, since {error.problems[0].cause}"
            raise InputError(Problem(cause, error.problems[0].fix)) from None
        allow_missing_locks(sweep_folder)
        follow_move(sweep_folder, sweep_folder.mlflow_database)
    try:
        client = MlflowClient(results.tracking_uri, results.tracking_uri)
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        client.log_artifacts(trial.mlflow_run_id, str(folder), "model")
        with tempfile.TemporaryDirectory() as scratch:
            if flavor := _try_flavor(folder, Path(scratch)):
                client.log_artifacts(trial.mlflow_run_id, str(flavor), "model")
        source = f"{client.get_run(trial.mlflow_run_id).info.artifact_uri}/model"
        tags = {"sweep.trial": trial.id, "sweep.score": str(trial.score)}
        return str(client.create_model_version(name, source, trial.mlflow_run_id, tags).version)
    except MlflowException as error:
        cause = f"the model is in {folder}, but MLflow did not register it: {error.message}".rstrip(".")
        raise InputError(Problem(cause, "Check the name and the server.")) from None


def _task(folder: Path) -> str | None:
    """None for anything but a whole Hugging Face model with its tokenizer."""
    if not ((folder / "config.json").is_file() and (folder / "tokenizer_config.json").is_file()):
        return None
    classes = json.loads((folder / "config.json").read_bytes()).get("architectures") or [""]
    return next((task for ending, task in _TASKS.items() if classes[0].endswith(ending)), None)


def _try_flavor(folder: Path, scratch: Path) -> Path | None:
    try:
        task = _task(folder)
        return _transformers_flavor(folder, task, scratch) if task else None
    except Exception as error:  # a script's folder may hold anything, and is worth registering all the same
        print(f"It is registered as plain files, since MLflow cannot load it: {error}", file=sys.stderr)
        return None


def _transformers_flavor(folder: Path, task: str, scratch: Path) -> Path:
    """A folder in `scratch` with the files which, beside those of `folder`, make it an MLflow model.

    MLflow would copy the weights into a folder of their own. Left where they are, they also load without it.
    """
    import mlflow.transformers
    from mlflow.models import Model

    logging.getLogger("mlflow.transformers").setLevel(logging.ERROR)  # that a folder is not on the Hub
    settings, flavor = scratch / "settings", scratch / "flavor"
    shutil.copytree(folder, settings, ignore=shutil.ignore_patterns("*.safetensors", "*.bin", "*.pt"))
    requirements = [f"{name}=={version(name).partition('+')[0]}" for name in ("torch", "transformers")]
    mlflow.transformers.save_model(str(settings), str(flavor), task=task, pip_requirements=requirements)
    model = Model.load(flavor)
    shutil.rmtree(flavor / model.flavors["transformers"]["model_binary"])
    model.flavors["transformers"] |= {"model_binary": ".", "source_model_name": folder.name}
    model.model_size_bytes = None
    model.save(str(flavor / "MLmodel"))
    (flavor / "LICENSE.txt").unlink()  # it only says that none was found
    return flavor
