"""A Trainer script with 400 dev rows. Its arguments are an output folder, and how it computes its metric."""

import json
import sys
from pathlib import Path

import quick_start  # noqa: F401

# isort: split
import numpy as np
import torch
import transformers

out, kind = Path(sys.argv[1]), sys.argv[2]
transformers.set_seed(0)
rows = [{"input_ids": tokens, "labels": tokens[0] % 2} for tokens in torch.randint(8, (560, 4)).tolist()]
train, dev = rows[:160], rows[160:]
references = np.array([row["labels"] for row in dev])


def reciprocal_rank(given):
    """The mean over the queries, whose ids are the rows' second tokens."""
    order = np.argsort(-given.predictions[:, 1])
    labels, queries = given.label_ids[order], given.inputs[order, 1]
    ranked = [labels[queries == query] for query in np.unique(queries)]
    return np.mean([one.max() / (1 + one.argmax()) for one in ranked])


def compute_metrics(given):
    guesses = given.predictions.argmax(-1)
    labels = {"all_rows": references, "by_position": references[: len(guesses)]}.get(kind, given.label_ids)
    print("accuracy:", accuracy := (guesses == labels).mean())
    (out / "guesses.json").write_text(json.dumps(guesses.tolist()))
    return {"accuracy": reciprocal_rank(given) if kind == "by_query" else accuracy}


sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
trainer = transformers.Trainer(
    transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=8, **sizes)),
    transformers.TrainingArguments(
        str(out),
        num_train_epochs=3,
        learning_rate=2e-3,
        eval_strategy="steps" if kind == "often" else "epoch",
        eval_steps=6,
        per_device_eval_batch_size=64,
        include_for_metrics=["inputs"] if kind == "by_query" else [],
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        use_cpu=True,
    ),
    train_dataset=train,
    eval_dataset=dev,
    compute_metrics=compute_metrics,
)
trainer.train()
if trainer.is_world_process_zero():
    result = {
        "weights": [one.sum().item() for one in trainer.model.parameters()],
        "scores": [
            [e["eval_accuracy"], e["eval_loss"]] for e in trainer.state.log_history if "eval_loss" in e
        ],
        "guesses": json.loads((out / "guesses.json").read_text()),
    }
    (out / "result.json").write_text(json.dumps(result))
