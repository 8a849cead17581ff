"""Finds the weights that a user's own function or script has left in its trial's folder."""

import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from ..store.checkpoints import CHECKPOINTS, SAVED_MARK

_HUGGING_FACE_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
WEIGHT_SUFFIXES = frozenset(
    (
        ".safetensors",
        ".bin",
        ".pt",
        ".pth",
        ".ckpt",
        ".distcp",
        ".pdparams",
        ".msgpack",
        ".npz",
        ".onnx",
        ".gguf",
        ".h5",
        ".pkl",
    )
)
_TRAINING_STATE = ("optimizer", "scheduler", "rng_state")
_EARLIER = re.compile(rf"{CHECKPOINTS}|output-\d+")


def copy_own_weights(
    trial_dir: Path, fetch_checkpoint: Callable[[Path], bool], into: Path
) -> list[str] | None:
    """A Hugging Face folder, or else the final checkpoint, or else any files of weights. None without all."""
    if model := _newest_model(trial_dir):
        _copy_model(model, into)
        return [f"The model is the one that the trial wrote to {model}."]
    with tempfile.TemporaryDirectory(dir=into.parent) as scratch:
        saved = Path(scratch, "checkpoint")
        if fetch_checkpoint(saved) and any(
            one.is_file() and one.name != SAVED_MARK for one in saved.rglob("*")
        ):
            if model := saved if _is_model(saved) else _newest_model(saved):
                _copy_model(model, into)
                return ["The model is the one that the trial's `save` wrote last."]
            saved.rename(into / saved.name)
            return ["The trial wrote no Hugging Face folder. What its `save` wrote last is in checkpoint/."]
    files = [file for file in _own_files(trial_dir, "*") if file.suffix in WEIGHT_SUFFIXES]
    for file in files:
        (copy := into / "files" / file.relative_to(trial_dir)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    return ["The trial wrote no Hugging Face folder. Its files of weights are in files/."] if files else None


def _own_files(trial_dir: Path, pattern: str) -> list[Path]:
    """Without what is not known to be from its end: checkpoints, and the output of attempts that failed."""
    files = filter(Path.is_file, trial_dir.rglob(pattern))
    return [file for file in files if not _EARLIER.fullmatch(file.relative_to(trial_dir).parts[0])]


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
