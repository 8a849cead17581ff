"""A workload measures any of its dev rows as it does among all of them."""

import contextlib
import importlib

import numpy as np
import pytest

from sweeps.own.search_spaces import Layout
from tests.support import Gang


def measure_some(trial):
    from trainables import TASKS
    from trainables.backends import BACKENDS
    from trainables.models.hugging_face import ModelSpec

    task, inputs = trial.params.pop("task"), trial.params.pop("inputs")
    params, kind = (
        TASKS[task].params(**trial.params),
        importlib.import_module(f"trainables.tasks.{task}.workload"),
    )
    engine = BACKENDS["deepspeed"].start(ModelSpec.of(params, inputs), params, Layout(**trial.layout), "cpu")
    with contextlib.closing(engine):
        workload, rows = kind.WORKLOAD(trial, params, inputs, engine), np.array([4, 0, 3])
        whole, some = workload.measure_dev(np.arange(workload.dev_rows)), workload.measure_dev(rows)
        np.savez(trial.dir / f"{trial.rank}.npz", whole=whole, some=some)
        trial.report({"loss": workload.dev_metrics(some, rows)["eval_loss"]}, step=1)


def test_a_sample_of_the_dev_rows(runner, forkserver_of):
    with Gang(
        measure_some, 2, runner.folder, reuse_ranks=True, forkserver=forkserver_of("deepspeed")
    ) as gang:
        for task in ("pair_classification", "causal_lm", "process_reward"):
            params = {"model": {"layers": 1, "hidden": 16, "heads": 2}, "data": "generated", "max_length": 29}
            params |= {} if task == "pair_classification" else {"split": "9,1", "eval_examples": 5}
            outcome = gang.run(params | {"task": task, "inputs": runner.prepare(task, params)})
            assert outcome.ended.error is None, outcome.ended.error
            first, second = (np.load(outcome.dir / f"{rank}.npz") for rank in range(2))
            assert first["some"] == pytest.approx(first["whole"][[4, 0, 3]], rel=1e-5, abs=1e-6)
            assert (first["some"] == second["some"]).all()
            assert outcome.series("loss")[0] > 0
