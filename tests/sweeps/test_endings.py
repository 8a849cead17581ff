"""A trial's end is judged by what it did, whatever its exit status says."""

import logging
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from sweeps import Results, Sweep
from sweeps.core.hardware import Hardware
from sweeps.core.messages import Ended
from sweeps.scheduling.driver_log import logging_to
from tests.simulation import Simulation
from tests.support import LOSS, SWEEP, Gang, started, wait_until, write

POLITE = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
for step in range(1, 101):
    print(f"step {step}/100 loss {1 / step}", flush=True)
    if os.path.exists("slow"):
        open("pid", "w").write(str(os.getpid()))
        if "worker" in sys.argv:
            os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(100)
"""


def simulate(fault=None, **keys):
    keys = {"trainable": print, "objective": LOSS, "space": {"x": [0, 1]}, "prune": "none", **keys}
    return Simulation(Sweep(**keys), fault=fault)


def outcomes(results):
    return [(one.state, one.score) for one in results.trials]


def test_a_trial_that_returns_early_as_the_run_is_interrupted_is_not_completed():
    def returns(assignment, step):
        if step == 2:
            first.controller.interrupt()
        return step == 2 and Ended()

    first = simulate(returns)
    assert outcomes(first.run()) == [("pending", None)] * 2
    assert outcomes(simulate().run()) == [("completed", 0.05), ("completed", 1.05)]


def test_a_trial_that_stops_early_by_itself_completes():
    early = simulate(lambda assignment, step: step == 3 and Ended())
    assert outcomes(early.run()) == [("completed", 0.5), ("completed", 1.5)]


def test_a_script_that_a_signal_ends_with_status_0_is_tried_again_with_no_retry_left():
    steps = [2, 5]

    def signalled(assignment, step):
        return steps[:1] == [step] and steps.pop(0) and Ended(was_signalled=True)

    run = simulate(signalled, limits={"retries": 0})
    assert outcomes(run.run()) == [("completed", 0.05), ("completed", 1.05)]
    assert "a signal ended the script at step 1" in "".join(run.watcher.notes)


def test_a_script_that_always_signals_itself_completes_and_only_one_trial_is_repeated():
    run = simulate(lambda assignment, step: step == 3 and Ended(was_signalled=True))
    assert (outcomes(run.run()), len(run.assignments)) == ([("completed", 0.5), ("completed", 1.5)], 3)


@pytest.mark.parametrize("is_signalled", [True, False])
def test_a_gang_tells_a_signal_from_a_scripts_own_end(is_signalled):
    write("train.py", POLITE)
    write("slow" if is_signalled else "other", "")
    planned = Sweep(command="train.py worker", objective=LOSS)._plan(Hardware(({"CPU": 1},)), None, True)
    with Gang(planned.trainable.entry(), 1, ".") as gang:
        assert gang.run().ended == Ended(was_signalled=is_signalled)


@pytest.mark.heavy
def test_a_script_that_exits_0_as_it_and_the_driver_get_sigterm_runs_again():
    write("train.py", POLITE)
    write("s.yaml", "command: train.py\nobjective: {metric: loss, mode: min}")
    slow = write("slow", "")
    with started(SWEEP, "run", "s.yaml") as driver:
        wait_until(lambda: Path("pid").exists() and Path("pid").read_text())
        script = psutil.Process(int(Path("pid").read_text()))
        script.terminate()
        os.kill(driver.pid, signal.SIGTERM)
        assert driver.wait() == 130
    assert outcomes(Results.load("runs/s")) == [("pending", None)]
    slow.unlink()
    with started(SWEEP, "run", "s.yaml") as driver:
        assert driver.wait() == 0
    assert outcomes(Results.load("runs/s")) == [("completed", 0.01)]


@pytest.fixture
def slow_steps(monkeypatch):
    """A fault that only moves the clock: a step takes a minute at x=0, and a second otherwise."""
    real, skipped = time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(skipped))
    return lambda assignment, step: skipped.append(1 if assignment.params["x"] else 60)


def test_a_trial_fails_at_its_time_limit_over_all_attempts_and_goes_on_when_that_is_raised(slow_steps):
    simulate(slow_steps, limits={"time": "9.5m"}).run(turns=5, is_killed=False)
    limited = simulate(slow_steps, limits={"time": "9.5m"})
    good, late = limited.run().trials
    assert (good.score, late.state, late.progress) == (1.05, "failed", 0.5)
    assert "longer than limits.time, 570 s" in late.error
    assert (simulate(limits={"time": "9.5m"}).run().best.score, len(limited.assignments)) == (1.05, 2)
    raised = simulate(slow_steps, limits={"time": "1h"})
    assert (raised.run().best.score, raised.steps) == (0.05, 10)


@pytest.mark.heavy
def test_a_stuck_script_that_keeps_printing_is_ended():
    write("train.py", "import time\nwhile True:\n    print('waiting')\n    time.sleep(0.1)")
    (trial,) = Sweep(command="train.py", objective=LOSS, limits={"time": 3}).run().trials
    assert (trial.state, "limits.time" in trial.error, len(trial.details.status.spans)) == ("failed", True, 1)


def test_a_script_whose_last_lines_a_full_disk_may_have_lost_is_not_completed(monkeypatch):
    def fills(assignment, step):
        monkeypatch.setattr(
            "sweeps.driver.attempts.checkpoints.free_bytes", lambda folder: 0 if step == 2 else 1e9
        )
        return step == 2 and Ended()

    run = simulate(fills, limits={"free_disk": 0})
    assert (outcomes(run.run()), "has 0 MB left" in str(run.controller.halt.refusal)) == (
        [("pending", None)] * 2,
        True,
    )


def test_the_drivers_log_is_silent_about_a_full_disk(capsys):
    with logging_to(Path("/dev/full")):
        logging.getLogger("sweeps").error("lost")
    assert capsys.readouterr().err == ""
