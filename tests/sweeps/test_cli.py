"""The command, in processes of its own."""

import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from sweeps import Results
from tests.support import SWEEP, is_gone, mlflow_runs, sweep, wait_until, write

from . import functions

FILE = f"""
trainable: {functions.__file__}:descend
ranks: 2
space: {{x: [1, 2]}}
objective: {{metric: loss, mode: min}}
"""


def test_bad_input_exits_2_with_no_traceback_and_starts_nothing():
    write("s.yaml", FILE + "rnaks: 2")
    for command in ("run", "plan"):
        done = sweep(command, "s.yaml")
        assert (done.returncode, done.stdout) == (2, "")
        assert done.stderr == "s.yaml:5: unknown key `rnaks`.\nDid you mean `ranks`?\n"
    assert not Path("runs").exists()
    assert [sweep(*words).returncode for words in (["results", "x"], ["logs", "x"], ["run"])] == [2, 2, 2]


def test_plan_prints_a_table_or_only_json():
    planned = json.loads(sweep("plan", "afqmc.yaml", "--json").stdout)
    table = sweep("plan", "afqmc.yaml").stdout
    assert all(trial["id"] in table for trial in planned["trials"])
    assert "bundled recipe" in table
    assert "18 trials" in table


def test_init_never_overwrites():
    write("sweep.yaml", "mine")
    assert (sweep("init").returncode, Path("sweep.yaml").read_text()) == (2, "mine")


@pytest.mark.heavy
def test_run_results_and_logs_beside_modules_with_our_names():
    write("trainables.py", "OFFSET = 10")
    write("dashboards/__init__.py", "OFFSET = 200")
    write("search_spaces.py", "OFFSET = 3000")
    write(
        "train.py",
        """
        import dashboards, search_spaces, trainables
        def train(trial):
            print("hello from", trial.rank)
            offset = trainables.OFFSET + dashboards.OFFSET + search_spaces.OFFSET
            trial.report({"loss": trial.params["x"] + offset}, step=1, total=1)
        """,
    )
    write("s.yaml", FILE.replace(f"{functions.__file__}:descend", "train.py:train"))
    done = sweep("run", "s.yaml")
    assert done.returncode == 0, done.stderr
    assert [line[:5] for line in done.stderr.splitlines()] == ["Sweep", "[1/2]", "[2/2]"]
    assert "Best: x=1, with loss 3211" in done.stdout
    assert "logs runs/s" in done.stdout
    assert "nothing to run" in sweep("run", "s.yaml").stderr
    assert sweep("plan", "afqmc.yaml", env=os.environ | {"PYTHONPATH": "."}).returncode == 0

    results = json.loads(sweep("results", "runs/s", "--json").stdout)
    best = results["trials"][0]
    assert (results["best"], best["params"], best["progress"], best["error"]) == (
        best["id"],
        {"x": 1},
        1,
        None,
    )
    rows = list(csv.DictReader(sweep("results", "runs/s", "--csv").stdout.splitlines()))
    assert [(row["x"], row["score"]) for row in rows] == [("1", "3211"), ("2", "3212")]
    assert sweep("logs", "runs/s").stdout == "hello from 0\n"
    assert sweep("logs", "runs/s", best["id"][:6], "--rank", 1).stdout == "hello from 1\n"
    assert "Use a --rank from 0 to 1" in sweep("logs", "runs/s", "--rank", 2).stderr


def test_a_sweep_with_no_completed_trial_exits_1_and_shows_the_error_once():
    done = sweep("run", write("s.yaml", FILE), "--set", "params.fault=raise", "--set", "limits.retries=0")
    assert done.returncode == 1
    assert done.stdout.count("rank 1 raised RuntimeError: broken on purpose") == 1
    assert "--retry-failed" in done.stdout


@pytest.mark.parametrize(
    ("number", "status"), [pytest.param(signal.SIGINT, 130, marks=pytest.mark.heavy), (signal.SIGKILL, -9)]
)
def test_an_interrupted_sweep_leaves_no_process_and_the_same_command_finishes_it(number, status):
    write("s.yaml", FILE + "params: {total: 60, pause: 0.05}\ncheckpoint: {every: 0.3s}")
    driver = subprocess.Popen([SWEEP, "run", "s.yaml"], start_new_session=True)
    wait_until(
        lambda: any(len(file.read_bytes().splitlines()) > 20 for file in Path().glob("runs/s/*/*/*.jsonl"))
    )
    assert "running" in {trial.state for trial in Results.load("runs/s").trials}
    started = psutil.Process(driver.pid).children(recursive=True)
    (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)
    assert driver.wait() == status
    assert wait_until(lambda: all(is_gone(process.pid) for process in started), seconds=30)
    interrupted = Results.load("runs/s")
    assert [trial.state for trial in interrupted.trials] == ["paused", "pending"]
    if number == signal.SIGINT:
        _, parent, children = mlflow_runs(interrupted)
        assert [run.info.status for run in (parent, *children.values())] == ["KILLED", "KILLED"]

    assert sweep("run", "s.yaml").returncode == 0
    results = Results.load("runs/s")
    assert [trial.score for trial in results.trials] == [1 + 1 / 60, 2 + 1 / 60]
    assert interrupted.trials[0].log().read_text().count("starts at step 1\n") == 1
    client, _, children = mlflow_runs(results)
    for run in children.values():
        steps = sorted(point.step for point in client.get_metric_history(run.info.run_id, "loss"))
        assert (run.info.status, steps) == ("FINISHED", list(range(1, 61)))


@pytest.mark.heavy
def test_a_script_needs_no_main_guard_and_may_run_several_sweeps():
    script = """
        import ray  # as a notebook may have done
        from sweeps import Sweep, Trial
        import trainables

        def train(trial: Trial) -> None:
            trial.report({"loss": trial.params["x"] + trainables.OFFSET}, step=1, total=1)

        for name in "ab":
            objective = {"metric": "loss", "mode": "min"}
            sweep = Sweep(name=name, trainable=train, space={"x": [2, 1]}, objective=objective)
            print(sweep.run().best.score, len(Sweep.from_file("afqmc.yaml").plan()["trials"]))
    """
    write("trainables.py", "OFFSET = 10")
    done = sweep(write("script.py", script), program=[sys.executable])
    assert done.stdout == "11.0 18\n" * 2, done.stderr


def test_the_shell_completes_commands_and_options():
    def completions(line):
        env = {
            "_SWEEP_COMPLETE": "complete_bash",
            "COMP_WORDS": line,
            "COMP_CWORD": str(len(line.split()) - 1),
        }
        return sweep(env=os.environ | env).stdout.split()

    assert completions("sweep re") == ["results", "report", "replay"]
    assert completions("sweep run x --re") == ["--retry-failed"]


@pytest.mark.heavy
def test_the_ranks_of_a_function_see_the_scripts_command_line_and_a_change_of_it_is_put_to_the_user():
    script = """
        import helper
        from sweeps import Sweep

        def train(trial):
            trial.report({"loss": helper.args.scale})

        keys = {"objective": {"metric": "loss", "mode": "min"}}
        print(Sweep(trainable="named.py:train", **keys).plan()["notes"])
        print(Sweep(trainable=train, **keys).run().best.score)
    """
    helper = """
        import argparse

        parser = argparse.ArgumentParser()
        parser.add_argument("--scale", type=float, default=1)
        parser.add_argument("--hub-token")
        args = parser.parse_args()
    """
    (
        write("go.py", script),
        write("helper.py", helper),
        write("named.py", "import helper\ndef train(trial): ..."),
    )
    for token in ("first", "second"):
        done = sweep("go.py", "--hub-token", token, "--scale", 10, program=[sys.executable])
        assert done.stdout.endswith("\n10.0\n"), done.stderr
    assert "helper.py seems to read the command line, but the ranks of `named.py:train` cannot" in done.stdout
    again = sweep("go.py", "--hub-token", token, "--scale", 20, program=[sys.executable])
    assert "the command line changed since 1 trial" in again.stderr
