"""A plain script for TRL's SFTTrainer that trains a LoRA adapter on answers: `sft_script.py LR RANK`."""

import json
import sys
from pathlib import Path

import datasets
import peft
import torch
import transformers
import trl

from .recording import KeepsRandomState, Record, shared_arguments


class Trainer(KeepsRandomState, trl.SFTTrainer):
    pass


def _rows(file: Path) -> datasets.Dataset:
    return datasets.Dataset.from_list(list(map(json.loads, file.read_bytes().splitlines())))


def make_trainer(folder: Path, lr: float, rank: int) -> Trainer:
    """TRL's defaults would recompute activations and pad each batch to 128 tokens, which slows this model."""
    setup = json.loads((folder / "setup.json").read_bytes())
    params = setup["params"]
    transformers.set_seed(params["seed"])
    return Trainer(
        transformers.AutoModelForCausalLM.from_pretrained(params["model"], dtype=torch.float32),
        trl.SFTConfig(
            learning_rate=lr,
            per_device_train_batch_size=params["batch_size"],
            num_train_epochs=params["epochs"],
            max_length=params["max_length"],
            completion_only_loss=True,
            activation_checkpointing=False,
            pad_to_multiple_of=None,
            **shared_arguments(folder, params),
        ),
        train_dataset=_rows(folder / "data/train.jsonl"),
        eval_dataset=_rows(folder / "data/dev.jsonl"),
        processing_class=transformers.AutoTokenizer.from_pretrained(params["model"]),
        peft_config=peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=rank,
            lora_alpha=2 * rank,
            lora_dropout=params["lora"]["dropout"],
            target_modules=params["lora"]["targets"],
        ),
        callbacks=[Record(folder, (lr, rank), setup["metric"])],
    )


if __name__ == "__main__":
    trainer = make_trainer(Path(), *map(json.loads, sys.argv[1:]))
    trainer.train()
    trainer.evaluate()
