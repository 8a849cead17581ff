"""Trainables for the tests. Ranks import this module, so it imports little."""

import json
import math
import os
import random
import signal
import subprocess
import sys
import time


def note(trial, **facts):
    (trial.dir / f"facts-{trial.rank}.json").write_text(json.dumps(facts))


def facts(folder, rank=0):
    return json.loads((folder / f"facts-{rank}.json").read_text())


def descend(trial):
    """The loss falls towards `x`. `fault` names what the last rank does at step 5."""
    first = int((trial.restore_dir / f"step-{trial.rank}").read_text()) + 1 if trial.restore_dir else 1
    total, fault = trial.params.get("total", 20), trial.params.get("fault")
    print(f"rank {trial.rank} starts at step {first}")
    for step in range(first, total + 1):
        note(trial, step=step, pid=os.getpid(), rank=os.getppid(), torch="torch" in sys.modules)
        loss = trial.params.get("x", 0) + 1 / step
        if step == 5 and trial.rank == trial.world_size - 1:
            if fault == "raise" or (fault == "once" and not trial.restore_dir):
                raise RuntimeError("broken on purpose")
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            if fault == "memory":
                bytearray(2**60)
            if fault == "hang":
                time.sleep(600)
            if fault == "return":
                return
        time.sleep(trial.params.get("pause", 0))

        def save(folder, step=step):
            (folder / f"step-{trial.rank}").write_text(str(step).ljust(trial.params.get("bytes", 0)))

        try:
            metrics = {"loss": math.nan if fault == "nan" and step == 5 else loss, "gain": loss}
            trial.report(metrics, step=step, total=total, save=save)
        except Exception:
            print("swallowed")


def report_by_rank(trial):
    trial.report({"rank": trial.rank, **({"loss": 7} if trial.rank == 1 else {})})


def leave_traces(trial):
    import numpy

    trial.report({"python": random.random(), "numpy": numpy.random.rand(), "left": "LEFT" in os.environ})
    os.environ["LEFT"] = "1"


def start_child(trial):
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    trial.report({"child": child.pid})


def all_reduce(trial):
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    for step in range(1, 11):
        if step == 5 and trial.rank == 1 and trial.params.get("fault") == "raise":
            raise RuntimeError("broken on purpose")
        if step == 5 and trial.rank == 1 and trial.params.get("fault") == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        total = torch.tensor(trial.rank + 1.0)
        dist.all_reduce(total)
        trial.report({"loss": total, "draw": torch.rand(())}, step=step, total=10)
    dist.destroy_process_group()


def own_deepspeed_loop(trial):
    import deepspeed
    import torch

    deepspeed.ops.__compatible_ops__ = {}
    deepspeed.init_distributed("gloo")
    model = torch.nn.Linear(4, 1)
    config = {"train_batch_size": 2, "zero_optimization": {"stage": 1}}
    optimizer = torch.optim.Adam(model.parameters())
    engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
    for step in range(1, 11):
        loss = engine(torch.ones(1, 4)).square().sum()
        engine.backward(loss)
        engine.step()
        trial.report({"loss": loss}, step=step, total=10)
    torch.distributed.destroy_process_group()


def meet(trial):
    """Notes its environment, then waits until `together` trials have started."""
    note(trial, pid=os.getpid(), rank=os.getppid(), env=dict(os.environ))
    deadline = time.monotonic() + 120
    while len(list(trial.dir.parent.glob("*/facts-0.json"))) < trial.params.get("together", 1):
        assert time.monotonic() < deadline, "the trials did not run at the same time"
        time.sleep(0.02)
    trial.report({"loss": trial.params["x"]})


def evaluate_apart(trial):
    """Reports a step's loss and then its evaluation. At the step `dies_at` the rank dies in between, once."""
    done = int((trial.restore_dir / "step").read_text()) if trial.restore_dir else 0
    for step in range(done + 1, 11):

        def save(folder, step=step):
            (folder / "step").write_text(str(step))

        if step == trial.params.get("waits_at"):
            while not (trial.dir / "go").exists():
                (trial.dir / "waiting").touch()
                time.sleep(0.01)
        trial.report({"train_loss": 1}, step, 10, save)
        if step == trial.params.get("dies_at") and not (trial.dir / "died").exists():
            (trial.dir / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if step % 2 == 0:
            trial.report({"loss": 0.1 if step == 4 else 1 - step / 20}, step, 10, save)
