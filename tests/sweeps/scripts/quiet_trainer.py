"""A Trainer script that evaluates once an epoch, never saves a checkpoint, and prints nothing.

Its arguments are an output folder, and JSON that is laid over its settings. It draws random numbers in its
sampler, its collator and its model, so only an exact resume gives the same weights.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

import quick_start  # noqa: F401

# isort: split
import torch
import transformers

out, given = Path(sys.argv[1]), json.loads(sys.argv[2])
OWN = ("patience", "twice", "crash_at", "test_set", "fault")
own = {name: given.pop(name, None) for name in OWN}
if os.environ.get("RANK", "0") == "0" and own["patience"]:
    assert not any(out.glob("*")), "as the scripts of Hugging Face's examples do"
if given.pop("grouped", False):
    is_4 = transformers.__version__.startswith("4")
    given |= {"group_by_length": True} if is_4 else {"train_sampling_strategy": "group_by_length"}


class Unlistable(list):
    def __iter__(self):
        raise RuntimeError("it cannot be listed")


class Callback(transformers.TrainerCallback):
    """Freezes a layer at one step, and remembers each evaluation."""

    def __init__(self):
        self.evaluated_at = []

    def on_epoch_begin(self, args, state, control, **keywords):
        if own["fault"] == "resume" and state.global_step % 20:
            raise RuntimeError("an epoch began twice")

    def on_step_end(self, args, state, control, model, **keywords):
        if state.global_step == 2:
            model.bert.embeddings.requires_grad_(args.world_size > 1 or bool(args.deepspeed))
        if own["fault"] == "snapshot":
            self.unlistable = Unlistable()
        if state.global_step == own["crash_at"] and not Path("crashed").exists():
            Path("crashed").touch()
            os._exit(3)

    def on_evaluate(self, args, state, control, **keywords):
        self.evaluated_at.append(state.global_step)


def collate(batch):
    tokens = torch.tensor([row["input_ids"] for row in batch])
    tokens[:, 1:] *= torch.rand(len(batch), 3) > 0.2
    return {"input_ids": tokens, "labels": torch.tensor([row["labels"] for row in batch])}


transformers.set_seed(0)
rows = [{"input_ids": tokens, "labels": tokens[0] % 2} for tokens in torch.randint(8, (192, 4)).tolist()]
sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
settings = {"num_train_epochs": 3, "eval_strategy": "epoch", "save_strategy": "no", "learning_rate": 1e-2}
quiet = {"report_to": "none", "disable_tqdm": True, "use_cpu": True}
callback = Callback()
# No gain is large enough, so it stops at the same epoch whatever the CPU rounds to.
early_stopping = transformers.EarlyStoppingCallback(own["patience"], early_stopping_threshold=1e9)
trainer = transformers.Trainer(
    transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=8, **sizes)),
    transformers.TrainingArguments(str(out), **settings | quiet | given),
    data_collator=collate,
    train_dataset=rows[:160],
    eval_dataset=rows[160:],
    callbacks=[callback, *([early_stopping] if own["patience"] else [])],
)
trainer.remove_callback(transformers.PrinterCallback)
if own["fault"] == "save":
    trainer.save_model = lambda *arguments, **keywords: 1 / 0
trained = trainer.train()
if own["twice"]:
    trainer.optimizer = trainer.lr_scheduler = None
    trainer.train()
if own["test_set"]:
    trainer.evaluate([row | {"labels": 1 - row["labels"]} for row in rows[160:]])
if trainer.is_world_process_zero():
    weights = b"".join(one.detach().numpy().tobytes() for one in trainer.model.parameters())
    result = {
        "weights": hashlib.sha256(weights).hexdigest(),
        "eval_loss": [entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry],
        "evaluated_at": callback.evaluated_at,
        "flos": trainer.state.total_flos,
        "train_loss": round(trained.training_loss, 5),
    }
    (out / "result.json").write_text(json.dumps(result))
