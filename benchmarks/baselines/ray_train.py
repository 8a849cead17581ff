"""Baseline (b): Ray Tune over Ray Train, with ASHA and Ray's MLflow callback, as Ray's guide sets it up."""

import contextlib
import os
import random
import signal
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

from sweeps.core.hardware import Hardware
from sweeps.core.telemetry import QUIET_MLFLOW
from sweeps.scheduling import cluster, ray_internals

from .job import read_jobs, train, write_outcome


def on_worker(job: dict[str, Any]) -> None:
    import ray.train

    os.environ["LOCAL_SIZE"] = str(job["ranks"])
    rank = ray.train.get_context().get_world_rank()
    train(job, rank, True, lambda tenths, value: ray.train.report({"tenths": tenths, "score": value}))


def free_stopped_workers() -> None:
    """Ray Train leaves this to an actor that asks the dashboard, and there is no dashboard here.

    Without it, each trial that ASHA stops keeps its cores for good, and that actor polls on.
    """
    import ray
    from ray.util.placement_group import PlacementGroup

    for name, group in ray.util.placement_group_table().items():
        if group["state"] == "CREATED" and len(group["bundles"]) > 1:
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(bytes.fromhex(name))))
    for actor in ray._private.state.actors().values():
        if (actor["ActorClassName"], actor["State"]) == ("PlacementGroupCleaner", "ALIVE"):
            os.kill(actor["Pid"], signal.SIGKILL)


def on_trial(config: dict[str, Any]) -> None:
    import ray.train
    from ray.train.torch import TorchConfig, TorchTrainer
    from ray.tune.integration.ray_train import TuneReportCallback

    free_stopped_workers()
    job = read_jobs(Path(config["folder"]))[config["job"]]
    TorchTrainer(
        on_worker,
        train_loop_config=job,
        torch_config=TorchConfig(backend="gloo"),
        scaling_config=ray.train.ScalingConfig(num_workers=job["ranks"]),
        run_config=ray.train.RunConfig(
            name=config["job"], storage_path=config["folder"], callbacks=[TuneReportCallback()]
        ),
    ).fit()


def main(folder: Path) -> None:
    os.environ.update(QUIET_MLFLOW)
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    jobs = read_jobs(folder)
    first = next(iter(jobs.values()))
    order = random.Random(first["seed"]).sample(list(jobs), len(jobs))
    # The function that drives a trial reserves a core and leaves it idle, so Ray is told of one more.
    with (
        mock.patch.object(ray_internals, "lean", contextlib.nullcontext),  # Ray as it comes, but on loopback
        cluster.running(Hardware(({"CPU": first["ranks"] + 1},))),
    ):
        began = time.perf_counter()
        results = tune.Tuner(
            on_trial,
            param_space={"job": tune.grid_search(order), "folder": str(folder)},
            tune_config=tune.TuneConfig(
                metric="score",
                mode=first["objective"]["mode"],
                scheduler=tune.schedulers.ASHAScheduler(
                    "tenths", max_t=10, grace_period=2, reduction_factor=2
                ),
                max_concurrent_trials=1,
            ),
            run_config=tune.RunConfig(
                storage_path=str(folder),
                callbacks=[MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="bench")],
            ),
        ).fit()
        seconds = time.perf_counter() - began
    assert not results.errors, results.errors
    finished = [result for result in results if result.metrics["tenths"] == 10]
    scores = {result.config["job"]: result.metrics["score"] for result in finished}
    write_outcome(folder, scores, first["ranks"] * seconds)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
