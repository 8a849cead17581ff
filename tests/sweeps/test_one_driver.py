"""Commands that meet in one folder: on two hosts, at the same instant, read-only, and after a crash."""

import contextlib
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.checking.cases import _new_folder
from sweeps.core.durability import write_json
from sweeps.store.folder import SweepFolder
from sweeps.tracking import local_store
from sweeps.tracking.left_open import close_left_open
from sweeps.tracking.mirror import mirrors_of
from tests.file_systems import read_only, seen_from, without_locks
from tests.simulation import Simulation
from tests.support import SWEEP, free_port, is_gone, mlflow_runs, started, sweep, wait_until, write
from trainables.data.cache import building, is_built

FILE = """
trainable: train.py:train
params: {seed: 0}
space: {x: [1, 2]}
objective: {metric: loss, mode: min}
prune: none
slurm: {nodes: 1}
"""
TRAIN = """
import os, time
from pathlib import Path


def train(trial):
    with open("starts", "a") as file:
        print(trial.params["x"], os.environ.get("SHIM_HOST", "first-host"), file=file)
    Path(f"rank-{os.getpid()}").touch()
    step = 0
    while not Path("go").exists():
        trial.report({"loss": 9}, step := step + 1)
        time.sleep(0.1)
    trial.report({"loss": trial.params["x"]}, step + 1)
"""
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}


@pytest.fixture(autouse=True)
def project(own_folder):
    write("train.py", TRAIN)
    write("s.yaml", FILE)


def simulation():
    return Simulation(Sweep.from_file("s.yaml"), "runs/s", gangs=2)


def starts():
    return sorted(Path("starts").read_text().splitlines()) if Path("starts").exists() else []


def statuses():
    with contextlib.closing(sqlite3.connect("runs/s/mlflow/mlflow.db")) as connection:
        return [status for (status,) in connection.execute("SELECT status FROM runs")]


def killed():
    """Leaves the folder and MLflow as a driver does that is killed while two trials run."""
    run = simulation()
    (mirror,) = mirrors_of(run.plan, run.folder, run.watcher.note)
    run.run(turns=6, mirrors=[mirror])
    mirror._write(is_closing=False)
    assert statuses() == ["RUNNING"] * 3


def test_a_second_host_is_refused_and_with_no_locks_the_sweep_runs():
    with started(SWEEP, "run", "s.yaml", env=seen_from("first-host", has_locks=False), **PIPES) as first:
        wait_until(starts)
        second = sweep("run", "s.yaml", env=seen_from("second-host"))
        assert (second.returncode, f"in use by process {first.pid} on first-host" in second.stderr) == (
            2,
            True,
        )
        Path("go").touch()
        said = first.communicate()[0]
    assert (first.returncode, "behind" in said) == (0, False), said
    assert (starts(), statuses()) == (["1 first-host", "2 first-host"], ["FINISHED"] * 3)


def test_the_ranks_of_a_suspended_driver_end_when_it_loses_the_folder():
    with started(SWEEP, "run", "s.yaml", **PIPES) as first:
        wait_until(lambda: len(list(Path().glob("rank-*"))) == 2)
        os.killpg(first.pid, signal.SIGSTOP)
        write("runs/s/sweep.lock", "process 7 on far")
        journal = Path("runs/s/study.journal").read_bytes()
        wait_until(lambda: all(is_gone(int(file.name[5:])) for file in Path().glob("rank-*")))
        os.killpg(first.pid, signal.SIGCONT)
        said = first.communicate()[0]
    assert (first.returncode, "process 7 on far has taken over runs/s" in said) == (2, True), said
    assert ("Traceback" in said, Path("runs/s/study.journal").read_bytes()) == (False, journal), said


@pytest.mark.heavy
def test_a_driver_that_wakes_to_find_another_ends_and_leaves_the_folder_to_it():
    with started(SWEEP, "run", "s.yaml", **PIPES) as first:
        wait_until(lambda: len(starts()) == 2)
        first.send_signal(signal.SIGSTOP)
        with started(SWEEP, "run", "s.yaml", env=seen_from("second-host"), **PIPES) as second:
            wait_until(lambda: len(starts()) == 4, 300)
            first.send_signal(signal.SIGCONT)
            said = first.communicate()[0]
            assert (first.returncode, f"{second.pid} on second-host has taken over" in said) == (2, True), (
                said
            )
            Path("go").touch()
            assert second.wait() == 0, second.stdout.read()
    assert ([one.score for one in Results.load("runs/s").trials], statuses()) == ([1, 2], ["FINISHED"] * 3)


@pytest.mark.parametrize("hosts", [("", ""), ("login-1", "login-2")], ids=["one host", "two hosts"])
def test_two_submits_at_once_give_one_job(hosts):
    write("bin/sbatch", "#!/bin/sh\nuntil [ -e go ]; do sleep 0.1; done\necho $$ | tee -a jobs").chmod(0o755)
    write("bin/squeue", '#!/bin/sh\necho "$(id -u)|PENDING|(Priority)|sweep-s"').chmod(0o755)
    path = {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}"}
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        both = [
            stack.enter_context(started(SWEEP, "submit", "s.yaml", env=seen_from(host) | path, **PIPES))
            for host in hosts
        ]
        lines = [pool.submit(one.stdout.readline) for one in both]
        wait_until(lambda: any(line.done() for line in lines))  # one says that it waits
        Path("go").touch()
        assert sorted(one.wait() for one in both) == [0, 2]
    assert Path("jobs").read_text().split() == [json.loads(Path("runs/s/slurm.json").read_text())["id"]]


def test_many_adds_at_once_give_one_trial_for_each_value():
    simulation().run()
    with ThreadPoolExecutor(12) as pool:
        added = list(pool.map(lambda x: Sweep.from_file("s.yaml").add({"x": x}, "runs/s").id, [3, 4] * 6))
    assert sorted(file.name for file in Path("runs/s/added").iterdir()) == sorted(
        {f"{one}.json" for one in added}
    )
    assert sorted(one.point["x"] for one in simulation().run().trials) == [1, 2, 3, 4]


def test_writers_of_one_file_cache_or_check_share_no_draft():
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: write_json(Path("bin.json"), [number] * 999), range(200)))
        folders = list(pool.map(_new_folder, [Path("checks")] * 8))
    assert len(set(json.loads(Path("bin.json").read_text()))) == 1
    assert sorted(folder.name for folder in folders) == list("12345678")
    with building(Path("cache/tokens")) as first, building(Path("cache/tokens")) as second:
        write(first / "rows", "same")
        write(second / "rows", "same")
    assert (is_built(Path("cache/tokens")), os.listdir("cache")) == (True, ["tokens"])  # noqa: PTH208


def test_on_a_read_only_folder_commands_that_read_work_and_the_others_say_why_not():
    results = simulation().run_mirrored()
    write(results.best.log(), "what it printed")
    working = [
        *("results runs/s", "logs runs/s", "report runs/s -o page.html", "export runs/s -o model"),
        *("replay runs/s --draws 2", "plan s.yaml"),
    ]
    refused = [
        *(
            "run s.yaml",
            "submit s.yaml",
            "add runs/s x=3",
            "confirm runs/s",
            "finish runs/s",
            "report runs/s",
        ),
        *("export runs/s", "export runs/s -o other --register best"),
    ]
    program = f"""
import contextlib, io, json, sys
from sweeps.cli import main
ends = {{}}
for command in {working + refused}:
    sys.argv, said = ["sweep", *command.split()], io.StringIO()
    with contextlib.redirect_stderr(said):
        try:
            main()
        except SystemExit as end:
            ends[command] = end.code or 0, said.getvalue()
open("ends.json", "w").write(json.dumps(ends))
"""
    done = sweep(program=read_only("runs", sys.executable, "-c", program))
    assert done.returncode == 0, done.stderr
    ends = json.loads(Path("ends.json").read_text())
    assert {one: status for one, (status, _) in ends.items()} == dict.fromkeys(working, 0) | dict.fromkeys(
        refused, 2
    ), ends
    assert [one for one in refused if not re.search("cannot be written: .*[Rr]ead-only", ends[one][1])] == []
    assert (Path("page.html").is_file(), Path("model/sweep.yaml").is_file()) == (True, True)


@pytest.mark.heavy
@pytest.mark.parametrize("is_read_only", [False, True])
def test_ui_shows_the_runs_of_a_dead_driver_as_killed(is_read_only):
    killed()
    mounting = 'mount --bind runs runs && mount -o remount,ro,bind runs && exec "$@"'
    wrapper = ["unshare", "--mount", "sh", "-c", mounting, "sh"] * is_read_only
    with started(*wrapper, SWEEP, "ui", "runs/s", "--port", free_port(), **PIPES) as server:
        address = next(found[0] for line in server.stdout if (found := re.search(r"http://[\d.:]+", line)))
        search = urllib.request.Request(
            f"{address}/api/2.0/mlflow/runs/search",
            b'{"experiment_ids": ["1"]}',
            {"Content-Type": "application/json"},
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(search) as answer:
            assert [run["info"]["status"] for run in json.load(answer)["runs"]] == ["KILLED"] * 3
    assert statuses() == ["RUNNING" if is_read_only else "KILLED"] * 3


def test_stop_closes_the_runs_of_a_dead_driver_and_the_next_run_goes_on_in_them():
    killed()
    with SweepFolder("runs/s").locked():
        assert close_left_open(Results.load("runs/s"), pytest.fail) == 0
    done = sweep("stop", "runs/s")
    assert (done.returncode, "Closed 3 MLflow runs" in done.stdout, statuses()) == (0, True, ["KILLED"] * 3)
    assert "is not running" in sweep("stop", "runs/s").stderr
    killed()
    _, parent, children = mlflow_runs(simulation().run_mirrored())
    assert [run.info.status for run in (parent, *children.values())] == ["FINISHED"] * 3


def test_closing_runs_does_not_take_the_folder_from_a_silent_driver_on_another_host(monkeypatch):
    monkeypatch.setattr("sweeps.store.lock._READER_WATCH_SECONDS", 0)
    killed()
    os.utime(lock := write("runs/s/sweep.lock", "process 7 on far"), (0, 0))
    assert (close_left_open(Results.load("runs/s"), pytest.fail), lock.read_text()) == (3, "process 7 on far")


def test_with_no_locks_what_a_killed_driver_left_of_sqlites_lock_is_dropped(monkeypatch):
    without_locks(monkeypatch)
    killed()
    Path("runs/s/mlflow/mlflow.db.lock").mkdir()
    assert (close_left_open(Results.load("runs/s"), pytest.fail), statuses()) == (3, ["KILLED"] * 3)
    with local_store.for_server(results := Results.load("runs/s")) as served:
        assert (served.tracking_uri != results.tracking_uri, len(mlflow_runs(served)[2])) == (True, 2)
