"""LoRA with Trainer and PEFT, which notes when each step ends: `lora_script.py MODEL STEPS BATCH LENGTH`."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import peft
import torch
import transformers


class Clock(transformers.TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *arguments: Any, **keywords: Any) -> None:
        self.times.append(time.time())


def main(name: str, steps: int, batch: int, length: int) -> None:
    base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=16, lora_alpha=32, target_modules="all-linear")
    rows = torch.randint(base.config.vocab_size, (steps * batch, length)).tolist()
    clock = Clock()
    transformers.Trainer(
        peft.get_peft_model(base, config),
        transformers.TrainingArguments(
            "output",
            max_steps=steps,
            per_device_train_batch_size=batch,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
        ),
        train_dataset=[{"input_ids": tokens, "labels": tokens} for tokens in rows],
        callbacks=[clock],
    ).train()
    Path("times.json").write_text(json.dumps(clock.times))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
