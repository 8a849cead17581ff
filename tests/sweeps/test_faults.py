"""What can happen to a running sweep, done to real processes."""

import json
import signal
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from sweeps import Results
from tests.support import (
    SWEEP,
    Gang,
    holders_of,
    isolated,
    mlflow_runs,
    processes_in,
    started,
    sweep,
    wait_until,
    write,
)

from . import functions

FILE = f"""
trainable: {functions.__file__}:descend
ranks: 2
prune: none
space: {{x: [1, 2, 3]}}
objective: {{metric: loss, mode: min}}
"""


def running(folder="runs/s"):
    trials = Results.load(folder).trials if Path(folder, "sweep.json").exists() else []
    return next(
        (one for one in trials if one.state == "running" and (one.dir / "facts-0.json").exists()), None
    )


@pytest.mark.heavy
def test_a_running_sweep_can_be_watched_and_stopped_from_outside_and_keeps_its_folder_to_itself():
    write("s.yaml", FILE + "params: {total: 9000, pause: 0.1}")
    with started(SWEEP, "run", "s.yaml", stderr=subprocess.PIPE, text=True) as driver:
        first = wait_until(running)
        with started(
            SWEEP, "results", "runs/s", "--watch", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as watcher:
            second = sweep("run", "s.yaml")
            assert (second.returncode, f"in use by process {driver.pid}" in second.stderr) == (2, True)
            assert sweep("run", "s.yaml", "--dir", "beside", "--set", "params.total=1").returncode == 0
            assert (
                "2 waiting for 2 CPUs on one node, in use by other trials"
                in sweep("results", "runs/s").stdout
            )
            assert "stopped with `sweep stop`" in sweep("stop", "runs/s", first.id[:6]).stdout
            wait_until(running)
            assert sweep("stop", "runs/s").returncode == 0
            assert (driver.wait(), watcher.wait()) == (130, 0)
            assert f"[1/3] {first.id}" in watcher.stdout.read()
        assert "sweep run s.yaml" in driver.stderr.read()
    assert [trial.state for trial in Results.load("runs/s").trials] == ["paused", "pruned", "pending"]
    assert "is not running" in sweep("stop", "runs/s").stderr


@pytest.mark.heavy
def test_sigterm_waits_for_a_save_and_a_second_signal_does_not():
    write(
        "slow.py",
        """
        import time

        def train(t):
            (t.dir / "facts-0.json").touch()
            while True:
                time.sleep(0.1)
                t.report({"loss": 1}, save=lambda folder: (t.dir / "saving").touch() or time.sleep(600))
        """,
    )
    write("s.yaml", "trainable: slow.py:train\nobjective: {metric: loss, mode: min}\nlimits: {grace: 10m}")
    with started(SWEEP, "run", "s.yaml") as driver:
        trial = wait_until(running)
        wait_until(lambda: (trial.dir / "metrics.jsonl").stat().st_size)
        driver.send_signal(signal.SIGTERM)
        wait_until((trial.dir / "saving").exists)
        driver.send_signal(signal.SIGINT)
        assert driver.wait(60) == 130
    assert wait_until(lambda: not processes_in("."), seconds=30)
    results = Results.load("runs/s")
    assert (results.trials[0].state, mlflow_runs(results)[1].info.status) == ("pending", "KILLED")


@pytest.mark.heavy
def test_a_killed_driver_takes_a_launcher_and_all_its_descendants_with_it():
    write(
        "train.py",
        "import os, time\nos.system('setsid sleep 600 &')\n"
        "open('rank' + os.environ['RANK'], 'w')\ntime.sleep(600)",
    )
    write("s.yaml", "command: train.py\nlauncher: torchrun\nranks: 2\nobjective: {metric: loss, mode: min}")
    with started(*isolated(SWEEP, "run", "s.yaml")) as driver:
        wait_until(lambda: len(list(Path().glob("rank?"))) == 2)
        driver.kill()
        assert wait_until(lambda: not processes_in("."), seconds=30)


@pytest.mark.heavy
def test_a_disk_that_fills_up_stops_the_sweep_and_it_resumes_once_there_is_room():
    write(
        "s.yaml",
        FILE + "params: {bytes: 4000000, pause: 0.05}\ncheckpoint: {keep: 3}\nlimits: {free_disk: 6MB}",
    )
    script = """
        mkdir disk && mount -t tmpfs -o size=24m tmpfs disk || exit
        "$0" run s.yaml --dir disk/s; echo "first $?"
        mount -o remount,size=99m disk && "$0" run s.yaml --dir disk/s
    """
    done = sweep("--mount", "sh", "-c", script, SWEEP, program=isolated("unshare"))
    assert ("first 2" in done.stdout, "3 completed" in done.stdout) == (True, True), done.stdout + done.stderr
    assert "MB left, and the sweep needs" in done.stderr


def test_training_does_not_wait_for_a_tracking_server_that_hangs_and_its_password_is_kept_out():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://ann:sesame@127.0.0.1:{silent.getsockname()[1]}"
        write("s.yaml", FILE + f"storage: {{tracking: '{uri}'}}\nenv: {{A: b}}")
        done = sweep("run", "s.yaml", env=psutil.Process().environ() | {"MLFLOW_HTTP_REQUEST_TIMEOUT": "3"})
    assert (done.returncode, "MLflow is behind" in done.stderr) == (0, True)
    assert not holders_of("sesame", "runs")
    assert "sesame" not in done.stderr + sweep("results", "runs/s", "--json").stdout


def test_the_doctor_passes_this_machine_and_names_what_is_wrong_with_a_store():
    done = sweep(
        "doctor", write("s.yaml", FILE + "storage: {study: 'postgresql://ann:sesame@127.0.0.1:1/x'}")
    )
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert (done.returncode, failed) == (1, ["storage.study:"]), done.stdout
    assert "ok     all-reduce on two CPU ranks: works" in done.stdout
    assert "sesame" not in done.stdout


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("backend", "layout"),
    [("deepspeed", {"tensor": 2}), ("deepspeed", {"pipeline": 2}), ("megatron", {"tensor": 2})],
)
def test_memory_and_descriptors_stay_flat_over_200_trials_on_one_gang(backend, layout, monkeypatch):
    from sweeps.core.messages import Entry
    from sweeps.own.search_spaces import Layout
    from tests.trainables.running import Runner

    params = {
        "model": {"layers": 2, "hidden": 32, "heads": 2},
        "data": "generated",
        "steps": 1,
        "eval_batch_size": 400,
    }
    # Or glibc raises this threshold as it goes, and keeps up to 30 MB of freed activations in its heap.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", str(128 * 1024))
    inputs, used = Runner(Path.cwd()).prepare("pair_classification", params, backend, Layout(**layout)), []
    with Gang(Entry(task="pair_classification"), 2, ".", silence=120) as gang:
        for number in range(200):
            outcome = gang.run(params | {"seed": number}, Layout(**layout), inputs)
            assert (outcome.ended.error, outcome.placed.is_warm) == (None, number > 0)
            (rank,) = psutil.Process(outcome.placed.pids[0]).children()
            used.append((rank.memory_info().rss / 2**20, rank.num_fds() + psutil.Process().num_fds()))
    (early_mb, early_fds), (late_mb, late_fds) = (
        map(max, zip(*part, strict=True)) for part in (used[20:40], used[-20:])
    )
    print(json.dumps({"MB": [early_mb, late_mb], "descriptors": [early_fds, late_fds]}))
    assert (late_mb < early_mb + 15, late_fds <= early_fds + 2) == (True, True), (
        early_mb,
        late_mb,
        early_fds,
        late_fds,
    )


NCCL = "NCCL error: unhandled cuda error\nncclUnhandledCudaError: Call failed.\nLast error:\n"


@pytest.mark.parametrize(
    ("message", "cause", "fault"),
    [
        (NCCL + "Cuda failure 2 'out of memory'", None, "memory"),
        (NCCL + "Failed to CUDA calloc 10485760 bytes", None, "memory"),
        ("the step failed", MemoryError(), "memory"),
        (NCCL + "Cuda failure 'invalid argument'", None, None),
    ],
)
def test_out_of_memory_is_recognised_wherever_the_error_has_it(message, cause, fault):
    def train(trial):
        raise RuntimeError(message) from cause

    with Gang(train, 1, ".") as gang:
        assert gang.run().ended.fault == fault
