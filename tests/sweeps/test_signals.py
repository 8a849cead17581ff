"""A signal to the whole job ends a sweep as Ctrl-C does."""

import contextlib
import multiprocessing
import os
import pty
import re
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from sweeps import Results
from sweeps.driver.interrupts import Interrupts
from tests.support import SWEEP, Gang, is_gone, mlflow_runs, started, wait_until, write

from . import functions

FUNCTION = f"trainable: {functions.__file__}:descend\nparams: {{total: 9000, pause: 0.05}}\nranks: 2"
BUILT_IN = """
trainable: pair_classification
params: {model: {layers: 1, hidden: 8, heads: 2}, data: generated, steps: 90000, log_interval: 1}
"""


@contextlib.contextmanager
def training(keys, *before, **options):
    """On leaving, the sweep must end as after Ctrl-C."""
    write("s.yaml", f"{keys}\nobjective: {{metric: loss, mode: min}}")
    with started(*before, SWEEP, "run", "s.yaml", **options) as driver:
        reports = wait_until(
            lambda: [one for one in Path().glob("runs/s/*/*/*.jsonl") if one.stat().st_size], 300
        )
        processes = psutil.Process(driver.pid).children(recursive=True)
        yield driver, processes
        assert driver.wait(50) == 130
        assert wait_until(lambda: all(is_gone(process.pid) for process in processes), seconds=30)
    results = Results.load("runs/s")
    assert (results.trials[0].state, len(list(reports[0].parent.glob("checkpoints/*")))) == ("paused", 1)
    _, parent, children = mlflow_runs(results)
    assert [run.info.status for run in (parent, *children.values())] == ["KILLED", "KILLED"]


def test_sigterm_twice_to_the_process_group_as_from_timeout_with_a_pipe_whose_reader_is_gone():
    with training(FUNCTION, stderr=subprocess.PIPE) as (driver, _):
        driver.stderr.close()
        driver.terminate()
        status = Path(f"/proc/{driver.pid}/status")  # two that are pending would count as one
        wait_until(lambda: re.search(r"ShdPnd:\s+0+\n", status.read_text()))
        os.killpg(driver.pid, signal.SIGTERM)


@pytest.mark.heavy
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("keys", [FUNCTION, BUILT_IN], ids=["function", "built-in"])
def test_a_signal_to_every_process_as_from_slurm(keys, number):
    with training(keys) as (driver, processes):
        for process in (*processes, driver):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)


@pytest.mark.heavy
def test_a_terminal_that_hangs_up():
    outer, inner = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
    with training(FUNCTION, "sh", "-c", 'exec "$@" <"$0"', os.ttyname(inner), **streams):
        os.close(inner)
        os.close(outer)


def test_under_nohup_a_hangup_changes_nothing():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with Interrupts() as interrupts:
            signal.raise_signal(signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert not interrupts.has_come


def test_a_repeated_sigterm_does_not_cut_short_the_end_of_a_slurm_job():
    with Interrupts() as job:
        with Interrupts() as run:
            run.on_first = lambda: None
            signal.raise_signal(signal.SIGTERM)
        assert job.has_come
        signal.raise_signal(signal.SIGTERM)


def test_what_a_rank_starts_can_still_be_terminated():
    def train(trial):
        context = multiprocessing.get_context("fork")
        has_begun = context.Event()
        forked = context.Process(target=lambda: has_begun.set() or time.sleep(60))
        forked.start()
        child = subprocess.Popen(["sleep", "60"])
        has_begun.wait()
        forked.terminate(), child.terminate(), forked.join()
        trial.report({"forked": forked.exitcode, "child": child.wait()})

    with Gang(train, 1, ".") as gang:
        outcome = gang.run()
    assert outcome.series("forked") + outcome.series("child") == [-15, -15]
