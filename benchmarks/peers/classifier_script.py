"""A plain Trainer script for a sentence classifier: `classifier_script.py LR BATCH_SIZE EPOCHS`."""

import csv
import json
import sys
from pathlib import Path
from typing import Any

import transformers

from .recording import KeepsRandomState, Record, shared_arguments


class Trainer(KeepsRandomState, transformers.Trainer):
    pass


def _rows(file: Path) -> list[dict[str, str]]:
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines, delimiter="\t"))


def make_trainer(folder: Path, lr: float, batch_size: int, epochs: int) -> Trainer:
    setup = json.loads((folder / "setup.json").read_bytes())
    params = setup["params"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(params["model"])
    train, dev = (_rows(folder / "data" / name) for name in ("train.tsv", "dev.tsv"))
    labels = sorted({row["label"] for row in train})

    def encoded(rows: list[dict[str, str]]) -> Any:
        return [
            {**tokenizer(row["text"], truncation=True, max_length=params["max_length"])}
            | {"labels": labels.index(row["label"])}
            for row in rows
        ]

    return Trainer(
        model_init=lambda: transformers.AutoModelForSequenceClassification.from_pretrained(
            params["model"], num_labels=len(labels)
        ),
        args=transformers.TrainingArguments(
            learning_rate=lr,
            per_device_train_batch_size=batch_size,
            num_train_epochs=epochs,
            **shared_arguments(folder, params),
        ),
        train_dataset=encoded(train),
        eval_dataset=encoded(dev),
        processing_class=tokenizer,
        compute_metrics=lambda out: {"accuracy": (out.predictions.argmax(-1) == out.label_ids).mean()},
        callbacks=[Record(folder, (lr, batch_size, epochs), setup["metric"])],
    )


if __name__ == "__main__":
    trainer = make_trainer(Path(), *map(json.loads, sys.argv[1:]))
    trainer.train()
    trainer.evaluate()
