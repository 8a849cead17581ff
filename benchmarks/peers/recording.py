"""What the scripts share, so that their trials can be compared between the ways of running them."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers


class KeepsRandomState:
    """For a Trainer. Undoing the random draws of an evaluation gives every peer the same weights."""

    def evaluate(self, *arguments: Any, **keywords: Any) -> Any:
        with torch.random.fork_rng():
            return super().evaluate(*arguments, **keywords)


class Record(transformers.TrainerCallback):
    """Writes down how far the trial has come, at each evaluation."""

    def __init__(self, folder: Path, point: Sequence[float], metric: str) -> None:
        self._file = folder / "trials" / f"{list(point)}-{os.getpid()}.json"
        self._point, self._metric = list(point), metric

    def on_evaluate(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        progress = {"point": self._point, "steps": state.global_step, "total": state.max_steps}
        self._file.write_text(json.dumps(progress | {"score": keywords["metrics"][self._metric]}))


def shared_arguments(folder: Path, params: dict[str, Any]) -> dict[str, Any]:
    """Batches hold rows of like length and are padded to their longest, as sweep's are."""
    return {
        "output_dir": str(folder / "output"),
        "seed": params["seed"],
        "weight_decay": params["weight_decay"],
        "train_sampling_strategy": "group_by_length",
        "per_device_eval_batch_size": params["eval_batch_size"],
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
        "use_cpu": True,
        "bf16": False,
    }
