"""Finds the weights that a user's own function or script has left in its trial's folder."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from ..store.checkpoints import CHECKPOINTS

_HUGGING_FACE_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
_TRAINING_STATE = ("optimizer", "scheduler", "rng_state")


def copy_own_weights(
    trial_dir: Path, fetch_checkpoint: Callable[[Path], bool], into: Path
) -> list[str] | None:
    """A Hugging Face folder if there is one, or else the final checkpoint. None if there is neither."""
    if model := _newest_model(trial_dir):
        _copy_model(model, into)
        return [f"The model is the one that the trial wrote to {model}."]
    with tempfile.TemporaryDirectory(dir=into.parent) as scratch:
        if fetch_checkpoint(saved := Path(scratch, "checkpoint")):
            if model := saved if _is_model(saved) else _newest_model(saved):
                _copy_model(model, into)
                return ["The model is the one that the trial's `save` wrote last."]
            saved.rename(into / saved.name)
            return ["The trial wrote no Hugging Face folder. What its `save` wrote last is in checkpoint/."]
    return None


def _own_files(trial_dir: Path, pattern: str) -> list[Path]:
    """A checkpoint among them may be from before the last step, so those are left out."""
    return [
        file
        for file in trial_dir.rglob(pattern)
        if file.is_file() and not file.is_relative_to(trial_dir / CHECKPOINTS)
    ]


def _is_model(folder: Path) -> bool:
    has_weights = any(file for pattern in _HUGGING_FACE_WEIGHTS for file in folder.glob(pattern))
    return has_weights and (folder / "config.json").exists()


def _newest_model(parent: Path) -> Path | None:
    """One that is nested less deeply goes first: a Trainer puts its checkpoints inside its final folder."""
    folders = {file.parent for file in _own_files(parent, "config.json")} - {parent}
    models = filter(_is_model, folders)
    return max(models, key=lambda one: (-len(one.parts), one.stat().st_mtime_ns), default=None)


def _copy_model(model: Path, into: Path) -> None:
    for file in filter(Path.is_file, model.iterdir()):
        if not file.name.startswith(_TRAINING_STATE):
            shutil.copy(file, into)
