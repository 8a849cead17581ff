"""One writer for a folder, where locks hold for all hosts, for one host, or do not exist. No Ray."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from sweeps import Sweep
from sweeps.checking import doctor
from sweeps.store import lock
from sweeps.store.folder import SweepFolder
from tests.file_systems import seen_from, without_locks
from tests.simulation import Simulation
from tests.support import LOSS, ROOT, refusal, started, wait_until, write

HOLDER = """
import os, sys
from sweeps.core.errors import InputError
from sweeps.store import folder, lock

lock._BEAT_SECONDS = 0.05
if ahead := float(os.environ.get("AHEAD", 0)):
    touch, now = os.utime, lock.time.time
    os.utime = lambda file: touch(file, (now() + ahead,) * 2)
print("ready", flush=True)
input()
try:
    with (own := folder.SweepFolder("runs/s")).locked():
        print("held", flush=True)
        input()
        own.lock.confirm()
    print("released", flush=True)
except InputError as error:
    print(error.problems[0].cause, flush=True)
"""


@contextlib.contextmanager
def process(env):
    """One that takes the lock at the first line that it is sent, and lets go of it at the second."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with started(
        sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r})\n{HOLDER}", env=env, **pipes
    ) as one:
        yield one


def answer(one):
    print(file=one.stdin)
    return one.stdout.readline().strip()


@contextlib.contextmanager
def holder(env):
    with process(env) as one:
        assert (one.stdout.readline(), answer(one)) == ("ready\n", "held")
        yield one


def kill(one):
    one.kill()
    one.wait()


@pytest.fixture
def short_waits(monkeypatch):
    for name, seconds in {"_STALE": 2, "_WRITER_WATCH": 1, "_READER_WATCH": 1, "_ABANDONED": 0.2}.items():
        monkeypatch.setattr(lock, f"{name}_SECONDS", seconds)


def take(notes=None):
    with SweepFolder("runs/s").locked((notes if notes is not None else []).append):
        return Path("runs/s/sweep.lock").read_text().partition(" on ")[0] == f"process {os.getpid()}"


@pytest.mark.parametrize("hours_ahead", [0, -2, 2])
def test_a_run_on_another_host_keeps_the_folder_whatever_its_clock_says(hours_ahead):
    with holder(seen_from("far") | {"AHEAD": str(hours_ahead * 3600)}) as first:
        wait_until(lambda: round((os.stat("runs/s/sweep.lock").st_mtime - time.time()) / 3600) == hours_ahead)  # noqa: PTH116
        assert SweepFolder("runs/s").is_locked()
        assert f"runs/s is in use by process {first.pid} on far" in refusal(take)
        assert answer(first) == "released"
    assert take()


@pytest.mark.parametrize("hours_ahead", [0, -2, 2])
def test_a_run_that_was_killed_on_another_host_is_waited_out(short_waits, hours_ahead):
    with holder(seen_from("far")) as first:
        kill(first)
    os.utime("runs/s/sweep.lock", (time.time() + hours_ahead * 3600,) * 2)
    assert take(notes := [])
    assert hours_ahead < 0 or "on far, which gives no sign of life" in notes[0]


def test_with_no_locks_a_living_run_keeps_the_folder_and_a_killed_one_does_not(monkeypatch):
    without_locks(monkeypatch)
    with holder(seen_from(has_locks=False)) as first:
        first.send_signal(signal.SIGSTOP)
        os.utime("runs/s/sweep.lock", (0, 0))
        assert f"in use by process {first.pid}" in refusal(take)
        shutil.copytree("runs/s", "copy")
        assert (SweepFolder("runs/s").is_locked(), SweepFolder("copy").is_locked()) == (True, False)
        kill(first)
    os.utime("runs/s/sweep.lock")
    assert not SweepFolder("runs/s").is_locked()
    assert (take(notes := []), notes) == (True, [])


def test_with_no_locks_a_process_keeps_itself_out_and_doctor_is_content(monkeypatch):
    without_locks(monkeypatch)
    with SweepFolder("runs/s").locked():
        assert f"in use by process {os.getpid()}" in refusal(take)
    finding = doctor._locks(Path("runs"))
    assert (finding.state, finding.text) == ("ok", "runs has none, so a heartbeat keeps a second run out")


@pytest.mark.parametrize("left", ["", "process 7 on second-host-0"], ids=["new", "after a crash"])
def test_of_runs_that_start_at_the_same_instant_one_gets_the_folder(left):
    hosts = ["second-host-0"] * 4 if left else [f"second-host-{number}" for number in range(4)]
    if left:
        write("runs/s/sweep.lock", left)
    with contextlib.ExitStack() as stack:
        rivals = [stack.enter_context(process(seen_from(host, has_locks=False))) for host in hosts]
        assert {one.stdout.readline() for one in rivals} == {"ready\n"}
        for one in rivals:
            print(file=one.stdin)
        answers = sorted(one.stdout.readline().partition(" by ")[0].strip() for one in rivals)
    assert answers == ["held", *["runs/s is in use"] * 3]


def test_a_process_that_was_killed_while_it_took_the_lock_is_passed_over(short_waits):
    Path("runs/s/.sweep.lock.0").mkdir(parents=True)
    assert take()
    assert [file.name for file in Path("runs/s").iterdir()] == ["sweep.lock"]


def test_a_requeued_job_waits_where_a_run_is_refused(short_waits, monkeypatch):
    write("runs/s/sweep.lock", "process 7 on far")
    assert "in use by process 7 on far" in refusal(take)
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert take()
    with holder(seen_from("far")) as first, SweepFolder("runs/s").locked(lambda _: answer(first)):
        assert first.wait() == 0


def test_a_run_waits_for_a_holder_that_runs_no_sweep(short_waits):
    is_held, is_waited_for = threading.Event(), threading.Event()

    def submit():
        with SweepFolder("runs/s").locked(is_brief=True):
            is_held.set()
            is_waited_for.wait()

    threading.Thread(target=submit, daemon=True).start()
    is_held.wait()
    assert not SweepFolder("runs/s").is_locked()
    with SweepFolder("runs/s").locked(lambda _: is_waited_for.set()):
        assert is_waited_for.is_set()


def test_a_suspended_run_learns_that_it_has_lost_the_folder_and_leaves_the_lock_alone(short_waits):
    with holder(seen_from("far")) as first:
        first.send_signal(signal.SIGSTOP)
        with (second := SweepFolder("runs/s")).locked():
            first.send_signal(signal.SIGCONT)
            assert answer(first).startswith(f"stopped, since process {os.getpid()} on ")
            first.wait()
            second.lock.confirm()


def test_a_deleted_lock_file_is_made_again():
    with (folder := SweepFolder("runs/s")).locked():
        Path("runs/s/sweep.lock").unlink()
        folder.lock.confirm()
        assert "in use" in refusal(take)


@pytest.mark.parametrize("successor", ["process 7 on far", ""], ids=["running", "ended"])
@pytest.mark.parametrize("step", [1, 7, 20])
def test_a_driver_that_has_lost_its_folder_writes_nothing_more(step, successor):
    def files():
        return {file: file.read_bytes() for file in Path("sim").rglob("*") if file.is_file()}

    def take_over(assignment, now):
        if now == step and not before:
            write("sim/sweep.lock", successor)
            before.update(files())

    write("train.py", "def train(trial):\n    pass")
    before, sweep = {}, Sweep(trainable="train.py:train", objective=LOSS, space={"x": [1, 2, 3]})
    assert "has taken over sim" in refusal(Simulation(sweep, "sim", gangs=2, fault=take_over).run)
    assert files() == before
