"""A plain Trainer script for sentence pairs with scores. Its argument is a trial's parameters, as JSON."""

import csv
import json
import sys
from pathlib import Path

import transformers
from scipy.stats import spearmanr

params = json.loads(sys.argv[1])
tokenizer = transformers.AutoTokenizer.from_pretrained(params["model"])


def encoded(name: str) -> list[dict[str, object]]:
    with Path(params["data"], name).open(encoding="utf-8", newline="") as lines:
        return [
            {
                **tokenizer(
                    row["sentence1"], row["sentence2"], truncation=True, max_length=params["max_length"]
                )
            }
            | {"labels": float(row["label"])}
            for row in csv.DictReader(lines)
        ]


trainer = transformers.Trainer(
    model_init=lambda: transformers.AutoModelForSequenceClassification.from_pretrained(
        params["model"], num_labels=1
    ),
    args=transformers.TrainingArguments(
        "out",
        learning_rate=params["lr"],
        per_device_train_batch_size=params["batch_size"],
        num_train_epochs=params["epochs"],
        warmup_steps=params["warmup_fraction"],
        weight_decay=0.01,
        seed=params["seed"],
        save_strategy="no",
        report_to="none",
    ),
    train_dataset=encoded("train.csv"),
    eval_dataset=encoded("dev.csv"),
    processing_class=tokenizer,
    compute_metrics=lambda out: {"spearman": spearmanr(out.predictions.ravel(), out.label_ids.ravel())[0]},
)
trainer.train()
Path("metrics.json").write_text(json.dumps(trainer.evaluate()))
