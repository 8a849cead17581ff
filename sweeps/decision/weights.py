"""Finds the weights that a trial has left in its folder, and copies them for an export."""

import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..store.checkpoints import CHECKPOINTS, SAVED_MARK

_HUGGING_FACE_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
_CONFIGS = ("config.json", "adapter_config.json")
"""Of a whole model, and of a PEFT adapter."""
WEIGHT_SUFFIXES = {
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
}
_TRAINING_STATE = ("optimizer", "scheduler", "rng_state")
_EARLIER = re.compile(rf"{CHECKPOINTS}|output-\d+|mlflow-stores|trusted-copies")


@dataclass(frozen=True)
class Scored:
    """When a completed trial earned its score."""

    step: int | None = None
    last_step: int | None = None
    """That of the weights which it had at its end."""

    @property
    def is_at_end(self) -> bool:
        return self.step == self.last_step

    @property
    def when(self) -> str:
        return "its best step" if self.step is None else f"step {self.step}"

    def doubts(self, saved_at: int | None = None) -> list[str]:
        """About weights of the step `saved_at`, or with None about those that it wrote at its end."""
        if self.step == (self.last_step if saved_at is None else saved_at):
            return []
        which = "may be those of another" if saved_at is None else f"are those of step {saved_at}"
        return [f"Its score is from {self.when}, and these weights {which}."]


def copy_task_model(trial_dir: Path, into: Path) -> bool:
    """Copies the model that a built-in task wrote under `save_model`, and says whether it did."""
    if not (trial_dir / "model").is_dir():
        return False
    shutil.copytree(trial_dir / "model", into, dirs_exist_ok=True)
    for pattern in ("*_predict.json", "artifacts/samples.json", "artifacts/answers.json"):
        for file in trial_dir.glob(pattern):
            shutil.copy(file, into)
    return True


def copy_own_weights(
    trial_dir: Path, fetch_checkpoint: Callable[[Path], bool] | None, into: Path, scored: Scored
) -> list[str] | None:
    """Copies the model of a function or a script. Returns what the user should know, or None without one.

    It is a Hugging Face folder, or else the final checkpoint, or else any files of weights. A model in the
    final checkpoint goes before the trial's own checkpoints, as it may be later. `fetch_checkpoint` copies
    the final one to a folder, and says whether there was one.
    """
    own = _chosen_model(trial_dir, scored)
    with tempfile.TemporaryDirectory(dir=into.parent) as scratch:
        saved = Path(scratch, "checkpoint")
        may_be_later = not own or (scored.is_at_end and _step_of(own) is not None)
        is_fetched = may_be_later and fetch_checkpoint and fetch_checkpoint(saved)
        if own and not (is_fetched and _is_model(saved)):
            _copy_model(own, into)
            return [f"The model is the one that the trial wrote to {own}.", *scored.doubts(_step_of(own))]
        if is_fetched and any(one.is_file() and one.name != SAVED_MARK for one in saved.rglob("*")):
            if model := saved if _is_model(saved) else _chosen_model(saved, Scored()):
                _copy_model(model, into)
                return ["The model is that of the trial's final checkpoint.", *scored.doubts()]
            saved.rename(into / saved.name)
            note = "The trial wrote no Hugging Face folder. Its final checkpoint is in checkpoint/."
            return [note, *scored.doubts()]
    files = _weight_files(trial_dir)
    for file in files:
        (copy := into / "files" / file.relative_to(trial_dir)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    note = "The trial wrote no Hugging Face folder. Its files of weights are in files/."
    if not scored.is_at_end:
        note += f" Its score is from {scored.when}, and they may be those of another."
    return [note] if files else None


def has_only_own_format(trial_dir: Path) -> bool:
    """Whether it wrote weights, but no Hugging Face folder. Shards in a Trainer's checkpoint do not count."""
    of_trainer = {
        file.parent for file in _own_files(trial_dir, "trainer_state.json") if _step_of(file.parent)
    }
    has_weights = any(of_trainer.isdisjoint(file.parents) for file in _weight_files(trial_dir))
    return has_weights and _chosen_model(trial_dir, Scored()) is None


def _weight_files(trial_dir: Path) -> list[Path]:
    return [file for file in _own_files(trial_dir, "*") if file.suffix in WEIGHT_SUFFIXES]


def _own_files(trial_dir: Path, pattern: str) -> list[Path]:
    """Without what is not known to be from its end: checkpoints, and the output of attempts that failed."""
    files = filter(Path.is_file, trial_dir.rglob(pattern))
    return [file for file in files if not _EARLIER.fullmatch(file.relative_to(trial_dir).parts[0])]


def _is_model(folder: Path) -> bool:
    has_weights = any(file for pattern in _HUGGING_FACE_WEIGHTS for file in folder.glob(pattern))
    return has_weights and any((folder / name).exists() for name in _CONFIGS)


def _step_of(model: Path) -> int | None:
    """That of a checkpoint, as in `checkpoint-300`. None for a folder that was written at the end."""
    match = re.fullmatch(r"(?:checkpoint|ckpt|(?:global_)?step|iter)[-_]?(\d+)", model.name)
    return int(match[1]) if match else None


def _chosen_model(parent: Path, scored: Scored) -> Path | None:
    """That of the score's step, or else the final one, or else the last checkpoint.

    Of final ones, one that is nested less deeply goes first. Times come last, since a copy loses them.
    """

    def preference(model: Path) -> tuple[Any, ...]:
        step = _step_of(model)
        is_scored = scored.is_at_end if step is None else step == scored.step
        is_named_so = ("final" if scored.is_at_end else "best") in model.name
        return is_scored, step is None, step or 0, is_named_so, -len(model.parts), model.stat().st_mtime_ns

    folders = {file.parent for name in _CONFIGS for file in _own_files(parent, name)} - {parent}
    return max(filter(_is_model, folders), key=preference, default=None)


def _copy_model(model: Path, into: Path) -> None:
    for file in filter(Path.is_file, model.iterdir()):
        if not file.name.startswith(_TRAINING_STATE):
            shutil.copy(file, into)
