"""A LoRA grid on SmolLM2-135M, side by side with two other ways to run it over TRL's SFTTrainer."""

import json
import random
from pathlib import Path

from huggingface_hub import snapshot_download

from sweeps.own import ROOT

from . import measurements
from .race import Race, run

_MODEL = "HuggingFaceTB/SmolLM2-135M"
_MODEL_FILES = ["*.json", "model.safetensors", "merges.txt"]
_PYTHON = ROOT / ".venvs/frameworks/bin/python"
_TRAIN_ROWS, _DEV_ROWS = 160, 32
"""With these, the shell loop takes about 4 minutes on 2 cores."""


def _prompt_and_completion(row: dict[str, str]) -> dict[str, str]:
    """The answer begins with its space, so that it has the same tokens alone as after the prompt."""
    request = "\n\n".join(filter(None, (row["instruction"], row["input"])))
    return {"prompt": f"{request}\n\nAnswer:", "completion": f" {row['output']}"}


def _write_data(folder: Path) -> None:
    rows = json.loads((measurements.data / "instructions/instruction-data.json").read_bytes())
    chosen = list(map(_prompt_and_completion, random.Random(0).sample(rows, _TRAIN_ROWS + _DEV_ROWS)))
    for name, part in (("train", chosen[:_TRAIN_ROWS]), ("dev", chosen[_TRAIN_ROWS:])):
        (folder / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in part))


def race() -> Race:
    return Race(
        name="lora_race",
        task="causal_lm",
        params={
            "model": snapshot_download(_MODEL, allow_patterns=_MODEL_FILES),
            "lora": {"targets": "all-linear", "dropout": 0.0},
            "batch_size": 4,
            "eval_batch_size": 8,
            "epochs": 1,
            "max_length": 128,
            "weight_decay": 0.0,
        },
        space={"lr": [1e-4, 3e-4, 1e-3, 3e-3], "lora.rank": [4, 16]},
        metric="eval_loss",
        mode="min",
        write_data=_write_data,
        script="sft_script",
        python=str(_PYTHON),
    )


def main() -> None:
    if not _PYTHON.exists():
        print("There is no TRL. `make .venvs/frameworks/installed` installs it.")
    elif measurements.has_data("instructions"):
        run(race())
