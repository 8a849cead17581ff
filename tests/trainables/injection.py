"""Runs the built-in task on a rank, with faults injected into the real engine."""

import math
from unittest import mock


def train(trial):
    from deepspeed.accelerator import get_accelerator

    from trainables import TASKS
    from trainables.backends.deepspeed_engine import DeepSpeedEngine
    from trainables.backends.engine import MicroBatch

    inputs, bad_steps = trial.params.pop("inputs"), trial.params.pop("bad_steps", ())
    real_step, steps = DeepSpeedEngine.train_step, []

    def train_step(engine, passes, lr):
        steps.append(len(passes))
        if len(steps) == 1:
            held = sum(parameter.numel() for parameter in engine._engine.module.parameters())
            trial.report({"parameters": held, "passes": len(passes)}, step=trial._step)
        if len(steps) in bad_steps:
            passes = [
                MicroBatch(one.inputs, lambda logits: logits.float().sum() * math.inf) for one in passes
            ]
        return real_step(engine, passes, lr)

    # DeepSpeed refuses fp16 on most CPUs for its speed, but torch computes it rightly.
    with (
        mock.patch.object(DeepSpeedEngine, "train_step", train_step),
        mock.patch.object(get_accelerator(), "is_fp16_supported", return_value=True),
    ):
        TASKS["pair_classification"].train(trial, inputs)
