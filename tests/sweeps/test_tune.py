"""A sweep as Ray Tune sees it."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from ray import tune
from ray.tune.logger import JsonLoggerCallback, TBXLoggerCallback

from sweeps import Results, Sweep
from sweeps.core.hardware import Hardware
from sweeps.scheduling import ray_internals, scheduler
from sweeps.scripts.logs.summary import parse_log
from tests.support import LOSS, holders_of, isolated, refusal, write

from . import functions
from .functions import facts

RESOURCES = '{"CPU": 3, "GPU": 5, "NPU": 0}'

pytestmark = pytest.mark.usefixtures("ray_cluster")


class Recorder(tune.Callback):
    def __init__(self):
        self.results, self.states, self.ends = defaultdict(list), defaultdict(set), []

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.results[trial].append(result)

    def on_step_end(self, iteration, trials, **info):
        for trial in trials:
            self.states[trial].add(trial.status)

    def on_trial_complete(self, iteration, trials, trial, **info):
        self.ends.append((str(trial), "complete"))

    def on_trial_error(self, iteration, trials, trial, **info):
        self.ends.append((str(trial), "error"))


def on_cpu(**keys):
    return Sweep(
        **{"trainable": functions.descend, "objective": LOSS, "resources": {"device": "cpu"}, **keys}
    )


def gang_starts(results):
    return len({facts(trial.dir)["rank"] for trial in results.trials})


def test_a_callback_sees_each_point_as_one_trial_with_its_settings_and_its_metrics():
    seen = Recorder()
    sweep = on_cpu(space={"x": range(9), "total": [20, 40]})
    results = sweep.run(callbacks=[seen, TBXLoggerCallback(), JsonLoggerCallback()])
    assert len(seen.states) == len(seen.results) == 18
    assert sorted(seen.ends) == sorted((trial.name, "complete") for trial in results.trials)
    assert sum("PAUSED" in states for states in seen.states.values()) > 3
    for trial in results.trials:
        ((tune_trial, own),) = [item for item in seen.results.items() if item[0].config == trial.point]
        steps = range(1, round(trial.progress * trial.point["total"]) + 1)
        assert [(one["timesteps_total"], one["training_iteration"], one["loss"]) for one in own] == [
            (step, step, trial.point["x"] + 1 / step) for step in steps
        ]
        assert (tune_trial.status, tune_trial.last_result["loss"]) == ("TERMINATED", trial.score)
    assert gang_starts(results) <= 3

    (logs,) = results.dir.glob(f"tune/*/{results.best.id}_*")
    last = json.loads((logs / "result.json").read_text().splitlines()[-1])
    assert (last["loss"], last["config"]) == (results.best.score, results.best.point)
    plotted = [parse_log(file, "auto")["last"] for file in logs.glob("events.out.*")]
    assert pytest.approx(results.best.score) in [last.get("ray_tune_loss") for last in plotted]


def test_a_metric_with_one_of_tunes_names_stops_nothing_and_a_failure_is_an_error():
    def train(trial):
        for step in (1, 2, 3):
            trial.report({"loss": 1 / trial.params["x"], "done": 1, "should_checkpoint": 1}, step, 3)

    seen, url = Recorder(), "https://ann:sesame@a.example"
    keys = {"space": {"x": [0, 1], "url": [url]}, "limits": {"retries": 1}, "prune": "none"}
    results = on_cpu(trainable=train, **keys).run(callbacks=[seen, JsonLoggerCallback()])
    assert [[one["metrics/done"] for one in own] for own in seen.results.values()] == [[1, 1, 1]]
    assert sorted((name[:3], how) for name, how in seen.ends) == [("x=0", "error"), ("x=1", "complete")]
    assert not holders_of("sesame", results.dir)
    assert "no Ray Tune callback" in refusal(Sweep().run, callbacks=[TBXLoggerCallback])


def test_gangs_of_two_shapes_run_beside_each_other_and_each_starts_once():
    space = {"parallel.tensor": [1, 2], "parallel.data": [3, 1], "x": range(8)}
    keys = {"where": ["1 < parallel.tensor * parallel.data < 4"], "resources": {"device": "gpu"}}
    keys["reuse_ranks"] = True
    results = Sweep(
        trainable=functions.descend, objective=LOSS, space=space, params={"pause": 0.01}, **keys
    ).run()
    log = (results.dir / "driver.log").read_text()
    assert (results.best.params["x"], log.count("is_warm=False"), gang_starts(results)) == (0, 2, 2)
    assert log.count("is_warm=True") > 16


def test_on_a_cluster_that_others_use_the_trials_take_turns_on_the_gang_that_is_left(monkeypatch):
    import ray

    monkeypatch.setattr(scheduler, "_PATIENCE_SECONDS", 0.5)
    taken = ray.util.placement_group([{"CPU": 2}])
    try:
        ray.get(taken.ready())
        results = on_cpu(space={"x": range(6)}).run()
    finally:
        ray.util.remove_placement_group(taken)
    assert (results.best.params, gang_starts(results)) == ({"x": 0}, 1)
    assert all(trial.is_finished for trial in results.trials)


def test_a_trial_goes_on_when_its_actor_dies_and_uses_none_of_its_retries():
    import ray

    class Killer(Recorder):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            if len(trials) == 1 and result["timesteps_total"] == 5:
                ray.kill(ray_internals.actor_of(trial))

    keys = {"params": {"pause": 0.1}, "limits": {"retries": 0}, "checkpoint": {"every": 0}, "prune": "none"}
    results = on_cpu(**keys).run(callbacks=[seen := Killer()])
    assert (results.best.score, seen.ends) == (0.05, [("default", "error"), ("default", "complete")])
    assert results.best.log().read_text().count("starts at step 1\n") == 1


@pytest.mark.parametrize(
    ("gangs", "fit"),
    [
        ([[4], [2], [2]], True),
        ([[1], [3], [1], [3], [4]], True),
        ([[3], [3], [3], [2]], False),
        ([[2, 2], [2, 2], [2, 2]], True),
        ([[1, 1, 1, 1]], False),
    ],
)
def test_whether_gangs_fit_together_on_three_nodes_of_four(gangs, fit):
    assert Hardware(({"GPU": 4},) * 3).holds([{"GPU": each} for each in gang] for gang in gangs) == fit


@pytest.mark.heavy
def test_tunes_wandb_logger_gets_a_run_for_each_point():
    script = """
        from ray.air.integrations.wandb import WandbLoggerCallback
        from sweeps import Sweep

        keys = {"space": {"x": [1, 2, 3]}, "objective": {"metric": "loss", "mode": "min"}}
        Sweep(trainable=TRAINABLE, **keys).run(callbacks=[WandbLoggerCallback(project="p")])
    """
    script = write("go.py", script.replace("TRAINABLE", repr(f"{functions.__file__}:descend")))
    env = os.environ | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(Path.cwd())}
    done = subprocess.run(isolated(sys.executable, script), env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for trial in Results.load("runs/sweep").trials:
        (run,) = Path("runs/sweep/tune").glob(f"*/{trial.id}_*/wandb/offline-run-*/*.wandb")
        assert (trial.name.encode() in run.read_bytes(), repr(trial.score).encode() in run.read_bytes()) == (
            True,
            True,
        )
