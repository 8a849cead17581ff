"""A plain Trainer script that finetunes a sentence classifier: `script.py LR BATCH_SIZE EPOCHS`."""

import csv
import json
import os
import sys
from pathlib import Path
from typing import Any

import torch
import transformers


class Trainer(transformers.Trainer):
    def evaluate(self, *arguments: Any, **keywords: Any) -> Any:
        """An evaluation draws random numbers. Undoing that gives every peer the same weights."""
        with torch.random.fork_rng():
            return super().evaluate(*arguments, **keywords)


class Record(transformers.TrainerCallback):
    """Writes down how far the trial has come, at each evaluation."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def on_evaluate(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        point = [args.learning_rate, args.per_device_train_batch_size, int(args.num_train_epochs)]
        record = {
            "point": point,
            "steps": state.global_step,
            "total": state.max_steps,
            "score": keywords["metrics"]["eval_accuracy"],
        }
        (self._folder / "trials" / f"{point}-{os.getpid()}.json").write_text(json.dumps(record))


def _rows(file: Path) -> list[dict[str, str]]:
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines, delimiter="\t"))


def make_trainer(folder: Path, **arguments: Any) -> Trainer:
    """Batches hold sentences of like length and are padded to their longest, as sweep's are."""
    setup = json.loads((folder / "setup.json").read_bytes())
    tokenizer = transformers.AutoTokenizer.from_pretrained(setup["model"])
    train, dev = (_rows(folder / "data" / name) for name in ("train.tsv", "dev.tsv"))
    labels = sorted({row["label"] for row in train})

    def encoded(rows: list[dict[str, str]]) -> Any:
        return [
            {**tokenizer(row["text"], truncation=True, max_length=setup["max_length"])}
            | {"labels": labels.index(row["label"])}
            for row in rows
        ]

    return Trainer(
        model_init=lambda: transformers.AutoModelForSequenceClassification.from_pretrained(
            setup["model"], num_labels=len(labels)
        ),
        args=transformers.TrainingArguments(
            output_dir=str(folder / "output"),
            seed=setup["seed"],
            weight_decay=0.01,
            train_sampling_strategy="group_by_length",
            per_device_eval_batch_size=setup["eval_batch_size"],
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
            use_cpu=True,
            **arguments,
        ),
        train_dataset=encoded(train),
        eval_dataset=encoded(dev),
        processing_class=tokenizer,
        compute_metrics=lambda out: {"accuracy": (out.predictions.argmax(-1) == out.label_ids).mean()},
        callbacks=[Record(folder)],
    )


def training_arguments(lr: float, batch_size: int, epochs: int) -> dict[str, Any]:
    return {"learning_rate": lr, "per_device_train_batch_size": batch_size, "num_train_epochs": epochs}


if __name__ == "__main__":
    trainer = make_trainer(Path(), **training_arguments(*map(json.loads, sys.argv[1:])))
    trainer.train()
    trainer.evaluate()
