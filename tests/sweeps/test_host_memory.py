"""What follows when Ray's memory monitor ends a gang."""

import psutil
import pytest

from sweeps import Results, Sweep
from sweeps.core.messages import Ended
from tests.simulation import Simulation
from tests.support import LOSS, sweep, write

ENDED = Ended(error="the monitor ended it", fault="memory_monitor")


def simulation(is_short):
    """`is_short` is given the x of each running trial. The monitor then ends whichever steps next."""

    def fault(assignment, step):
        running = [one.trial.point["x"] for one in made.controller._running.values()]
        return ENDED if is_short(running) else None

    keys = {"space": {"x": range(8)}, "prune": "none", "limits": {"retries": 0}}
    made = Simulation(Sweep(trainable=print, objective=LOSS, **keys), gangs=4, fault=fault)
    return made


def test_trials_that_fit_only_two_at_a_time_all_complete():
    assert {one.state for one in simulation(lambda running: len(running) > 2).run().trials} == {"completed"}


def test_only_the_trial_that_takes_the_memory_fails_and_it_is_not_run_again():
    trials = simulation(lambda running: 2 in running).run().trials
    failed = {trial.params["x"]: trial.error for trial in trials if trial.state != "completed"}
    assert failed == {2: "out of memory: the monitor ended it"}
    (again := simulation(lambda running: False)).run()
    assert again.assignments == []


@pytest.mark.heavy
def test_the_real_monitor_costs_one_trial(monkeypatch):
    memory = psutil.virtual_memory()
    if memory.available < 8e9:
        pytest.skip("needs 8 GB of free memory")
    monkeypatch.setenv("RAY_memory_usage_threshold", str(1 - (memory.available - 4.5e9) / memory.total))
    script = """
        import time

        def train(trial):
            held = b"x" * 6 * 10**9 if trial.params["x"] == 2 else b""
            time.sleep(120 if held else 1)
            trial.report({"loss": trial.params["x"]})
    """
    write("train.py", script)
    write("s.yaml", "trainable: train.py:train\nspace: {x: [1, 2, 3]}\nobjective: {metric: loss, mode: min}")
    done = sweep("run", "s.yaml")
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    trials = Results.load("runs/s").trials
    assert [(one.params["x"], one.state) for one in trials] == [
        (1, "completed"),
        (3, "completed"),
        (2, "failed"),
    ]
    assert trials[2].error.startswith("out of memory: Ray's memory monitor ended the gang")
