"""A Trainer script that times its own steps: `hook_script.py OUTPUT LAYERS WIDTH STEPS`."""

import itertools
import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers

_BATCH, _TOKENS, _VOCABULARY = 16, 16, 1000
_BLOCK = 10


def _is_off(step: int) -> bool:
    return step // _BLOCK % 2 == 0


class Clock(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_begin(self, *arguments: Any, **keywords: Any) -> None:
        (training,) = sys.modules["_sweep.scripts.hooks.huggingface"]._trainings.values()
        training.is_given_up = _is_off(len(self.times))
        self.times.append(time.perf_counter())


def main(out: Path, layers: int, width: int, steps: int) -> None:
    transformers.set_seed(0)
    config = transformers.BertConfig(
        vocab_size=_VOCABULARY,
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        intermediate_size=4 * width,
    )
    rows = torch.randint(_VOCABULARY, (100 * _BATCH, _TOKENS)).tolist()
    clock = Clock()
    transformers.Trainer(
        transformers.BertForSequenceClassification(config),
        transformers.TrainingArguments(
            str(out),
            max_steps=steps,
            per_device_train_batch_size=_BATCH,
            logging_steps=10,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
        ),
        train_dataset=[{"input_ids": tokens, "labels": tokens[0] % 2} for tokens in rows],
        callbacks=[clock],
    ).train()
    times: dict[str, list[float]] = {"on": [], "off": []}
    for step, (before, after) in enumerate(itertools.pairwise(clock.times)):
        times["off" if _is_off(step) else "on"].append(1000 * (after - before))
    (out / "times.json").write_text(json.dumps(times))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
