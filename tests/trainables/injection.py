"""Runs a built-in task on a rank, with probes and faults put into the real engine."""

import contextlib
import functools
import importlib
import json
import math
import multiprocessing
import weakref
from unittest import mock

import numpy as np
import torch
from sweeps.own.trainables.backends import BACKENDS
from sweeps.own.trainables.backends.engine import Engine
from sweeps.own.trainables.models.hugging_face import ModelSpec

from sweeps.own.search_spaces import Layout
from sweeps.own.trainables import TASKS

earlier_weights = weakref.WeakValueDictionary()


def bad_loss(logits, labels):
    return logits.float().sum() * math.inf


def bad_gradient(logits, labels):
    """A loss of 0, with an endless slope."""
    return (logits - logits.detach()).float().sqrt().sum()


@functools.cache
def forked_queue():
    return multiprocessing.get_context("fork").Manager().Queue()


QUICK_SAVES = {
    "megatron.core.dist_checkpointing.strategies.filesystem_async._get_write_results_queue": forked_queue
}
"""Patches for a Megatron rank, whose first save would spawn a process that imports torch, to hold a queue."""


def call(trial):
    trial.params.pop("on_rank")(trial)


def train(trial, task, inputs, bad_steps, patches, counts):
    real_step, steps = Engine.train_step, []

    def train_step(engine, passes, loss, lr):
        steps.append(lr)
        is_bad = len(steps) in bad_steps
        is_counted = counts and len(steps) == 4 and trial.rank == 0
        with counting(trial.dir / "operations.json") if is_counted else contextlib.nullcontext():
            outcome = real_step(engine, passes, bad_loss if is_bad else loss, lr)
        if len(steps) == 1:
            reads = sum(call.args[2:] in ((), (None,)) for call in load.call_args_list)
            held = engine.gather(held_bytes(engine) | {"model_reads": reads, "strays": strays(engine)})
            trial.report(
                {f"held_{kind}": max(one[kind] for one in held) for kind in held[0]}, step=trial._step
            )
        return outcome

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(Engine, "train_step", train_step))
        for name, value in patches.items():
            stack.enter_context(mock.patch(name, value))
        load = stack.enter_context(
            mock.patch.object(ModelSpec, "load", autospec=True, side_effect=ModelSpec.load)
        )
        if inputs["backend"] == "deepspeed":
            from deepspeed.accelerator import get_accelerator

            # DeepSpeed refuses fp16 on most CPUs for its speed, but torch computes it rightly.
            stack.enter_context(mock.patch.object(get_accelerator(), "is_fp16_supported", return_value=True))
        TASKS[task].train(trial, inputs)


def measure_dev_rows(trial, task, inputs):
    """Saves what the workload measures of all dev rows, and of three."""
    params = TASKS[task].params(**trial.params)
    kind = importlib.import_module(f"sweeps.own.trainables.tasks.{task}.workload").WORKLOAD
    engine = BACKENDS["deepspeed"].start(ModelSpec.of(params, inputs), params, Layout(**trial.layout), "cpu")
    with contextlib.closing(engine):
        workload, rows = kind(trial, params, inputs, engine), np.array([4, 0, 3])
        whole, some = workload.measure_dev(np.arange(workload.dev_rows)), workload.measure_dev(rows)
        np.savez(trial.dir / f"{trial.rank}.npz", whole=whole, some=some)
        trial.report({"loss": workload.dev_metrics(some, rows)["eval_loss"]}, step=1)


@contextlib.contextmanager
def counting(file):
    """Writes the shapes of the inputs of each call, by operator. Calls inside another are left out."""

    def is_inside(event):
        return bool(event.cpu_parent) and (
            event.cpu_parent.name.startswith("aten::") or is_inside(event.cpu_parent)
        )

    with torch.profiler.profile(record_shapes=True) as profile:
        yield
    events = [one for one in profile.events() if one.name.startswith("aten::") and not is_inside(one)]
    shapes = {}
    for event in events:
        shapes.setdefault(event.name.removeprefix("aten::"), []).append(event.input_shapes)
    file.write_text(json.dumps(shapes))


def strays(engine):
    """How many weights of this rank's earlier DeepSpeed trials are alive outside the present model."""
    own = {} if hasattr(engine, "_chunks") else {id(weight): weight for weight in engine._model.parameters()}
    earlier_weights.update(own)
    return len(earlier_weights) - len(own)


def held_bytes(engine):
    """The bytes of this rank's weights, and of Adam's moments with any master weights."""
    if hasattr(engine, "_chunks"):
        weights = [parameter for chunk in engine._chunks for parameter in chunk.parameters()]
        adam = engine._optimizer.chained_optimizers[0].optimizer
        has_masters = weights[0].element_size() == 2
    else:
        weights = [
            getattr(parameter, "ds_tensor", parameter) for parameter in engine._engine.module.parameters()
        ]
        adam = getattr(engine._engine.optimizer, "optimizer", engine._engine.optimizer)
        has_masters = adam is not engine._engine.optimizer
    moments = sum(
        state[name].nbytes
        for state in adam.state.values()
        for name in ("exp_avg", "exp_avg_sq")
        if name in state
    )
    return {
        "weights": sum(weight.nbytes for weight in weights),
        "optimizer": moments * (1.5 if has_masters else 1),
    }
