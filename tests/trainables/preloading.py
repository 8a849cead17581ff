"""The tests' forkserver: one for both backends, which also imports what a rank would import only later."""

import gc
import os
from importlib import import_module

from sweeps.gangs import forkserver

FAMILIES = ("bert", "megatron_bert", "gpt2", "llama", "qwen2", "qwen3", "mistral", "gemma")


def serve():
    # With more ranks than cores, a gloo thread that is woken spins for a lock whose holder it has preempted.
    # Under this policy, which the ranks inherit, waking preempts nothing.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    gc.disable()
    from sweeps.own.trainables import TASKS

    for task in TASKS.values():
        task.preload("megatron")
    for module in ("peft", *(f"transformers.models.{name}.modeling_{name}" for name in FAMILIES)):
        import_module(module)
    import_module(".injection", __package__)
    forkserver.serve()
