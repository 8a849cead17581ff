"""Whole sweeps through the Python API, on a shared Ray."""

import json
import re
import shutil
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from tests.support import LOSS, holders_of, mlflow_runs, refusal, write

from . import functions
from .functions import facts

pytestmark = pytest.mark.usefixtures("ray_cluster")


def descending(**keys):
    return Sweep(**{"name": "demo", "trainable": functions.descend, "objective": LOSS, "ranks": 2, **keys})


def by_point(results, name="x"):
    return {trial.params[name]: trial for trial in results.trials}


def starts(trial):
    return trial.log(trial.layout["data"] - 1).read_text().count("starts at")


def test_a_sweep_ranks_prunes_and_mirrors_on_one_gang():
    results = descending(space={"x": range(10)}, env={"TOKEN": "hunter2"}).run()
    assert (results.best.params, results.best.score, str(results.dir)) == ({"x": 0}, 0.05, "runs/demo")
    pruned = [trial for trial in results.trials if trial.state == "pruned"]
    assert pruned
    assert all(facts(trial.dir, 1)["step"] == 20 * trial.progress < 20 for trial in pruned)
    assert all(trial.pruned["value"] > trial.pruned["cut"] and trial.pruned["rung"] <= 50 for trial in pruned)
    assert starts(results.best) > 1  # it paused, and was promoted
    assert len({facts(trial.dir)["rank"] for trial in results.trials}) == 1
    assert list(results.dir.glob("trials/*/checkpoints/*")) == [
        results.dir / "trials" / results.best.id / "checkpoints/step-20"
    ]
    assert results.to_pandas().loc[0, ["x", "state", "loss"]].tolist() == [0, "completed", 0.05]

    client, parent, children = mlflow_runs(results)
    assert (parent.info.status, parent.data.tags["best.trial"]) == ("FINISHED", results.best.id)
    for trial in results.trials:
        run = children[trial.id]
        assert (run.info.run_id, run.info.run_name) == (trial.mlflow_run_id, f"x={trial.params['x']}")
        assert run.info.status == {"completed": "FINISHED", "pruned": "KILLED"}[trial.state]
        assert (run.data.tags["state"], run.data.params["x"]) == (trial.state, str(trial.params["x"]))
        curve = sorted(
            (point.step, point.value) for point in client.get_metric_history(run.info.run_id, "loss")
        )
        assert curve == [
            (step, trial.params["x"] + 1 / step) for step in range(1, facts(trial.dir)["step"] + 1)
        ]
        artifacts = {artifact.path for artifact in client.list_artifacts(run.info.run_id)}
        assert artifacts == {"config.json", "rank-0.log", "rank-1.log"}
    assert not holders_of("hunter2", results.dir)


def test_running_again_does_only_what_is_missing(capsys):
    first = descending(space={"x": [1, 2]}).run()
    assert descending(space={"x": [1, 2]}).run().trials == first.trials
    edited = descending(space={"x": [2, 3]}).run()
    assert {x: starts(trial) for x, trial in by_point(edited).items()} == {2: 1, 3: 1}

    assert "Changed since the last run:\n  space.x: [1, 2] -> [2, 3]\n" in capsys.readouterr().err
    restored = descending(
        space={"x": [1, 2, 3]}, prune="none", objective={"metric": "gain", "mode": "max", "at": "best"}
    )
    restored = restored.run(shutil.move(first.dir, "moved"))
    assert [(trial.score, starts(trial)) for trial in restored.trials] == [(4, 1), (3, 1), (2, 1)]
    client, _, children = mlflow_runs(restored)
    assert [len(client.get_metric_history(run.info.run_id, "loss")) for run in children.values()] == [20] * 3


def test_changed_code_is_never_reused_or_discarded_silently():
    def run(loss, **options):
        write("train.py", f"def train(trial):\n    trial.report({{'loss': {loss}}})")
        return Sweep(trainable="train.py:train", objective=LOSS).run("f", **options)

    assert run(1).best.score == 1
    assert "train.py changed since 1 trial of this sweep ran" in refusal(run, 22)
    assert run(22, on_change="keep").best.score == run(22).best.score == 1
    redone = run(333, on_change="redo")
    assert redone.best.score == 333
    (kept,) = redone.dir.glob("superseded/*/metrics.jsonl")
    assert json.loads(kept.read_text())["metrics"] == {"loss": 1}
    assert [run.data.metrics["loss"] for run in mlflow_runs(redone)[2].values()] == [333]


def test_faults_are_recorded_and_never_win():
    keys = {"space": {"fault": ["nan", "raise", "once", "memory"]}, "prune": "none", "limits": {"retries": 1}}
    sweep = descending(**keys, objective=LOSS | {"at": "best"}, checkpoint={"every": 0})
    results = sweep.run()
    trials = by_point(results, "fault")
    assert (results.best, trials["once"].score) == (trials["once"], 0.05)
    assert "starts at step 5" in trials["once"].log(1).read_text()
    assert (trials["nan"].state, trials["nan"].score) == ("diverged", None)
    assert (trials["raise"].state, starts(trials["raise"])) == ("failed", 2)
    assert "rank 1 raised RuntimeError: broken on purpose" in trials["raise"].error
    assert (trials["memory"].error[:28], starts(trials["memory"])) == ("out of memory: rank 1 raised", 1)
    client, _, children = mlflow_runs(results)
    assert [children[trial.id].info.status for trial in results.trials] == ["FINISHED", *["FAILED"] * 3]
    assert len(client.get_metric_history(trials["once"].mlflow_run_id, "loss")) == 20
    json.dumps(results.to_json(), allow_nan=False)
    assert starts(by_point(sweep.run(retry_failed=True), "fault")["raise"]) == 4


@pytest.mark.parametrize(("at", "dies_at", "score"), [("last", 10, 0.5), ("best", 4, 0.1)])
def test_a_fault_between_a_steps_loss_and_its_evaluation_does_not_lose_the_score(at, dies_at, score):
    keys = {"params": {"dies_at": dies_at}, "checkpoint": {"every": 0}, "objective": LOSS | {"at": at}}
    best = descending(trainable=functions.evaluate_apart, ranks=1, **keys).run().best
    assert (best.score, (best.dir / "died").exists()) == (score, True)
    assert [folder.name for folder in best.dir.glob("checkpoints/*")] == ["step-10"]


def test_a_sweep_stops_when_its_trials_all_fail_alike():
    results = descending(
        space={"x": range(9)},
        params={"fault": "raise"},
        prune="none",
        limits={"retries": 0},
        objective=LOSS | {"metric": "a"},
    ).run()
    assert sorted(trial.state for trial in results.trials) == ["failed"] * 3 + ["pending"] * 6


def test_an_objective_that_is_never_reported_fails_early():
    message = refusal(descending(space={"x": range(9)}, objective=LOSS | {"metric": "los"}).run)
    assert "it reported loss, gain" in message
    assert "Did you mean `loss`?" in message
    results = Results.load("runs/demo")
    assert sum(trial.state != "pending" for trial in results.trials) == 1
    _, parent, children = mlflow_runs(results)
    assert "RUNNING" not in {run.info.status for run in (parent, *children.values())}


def test_a_search_with_a_closure_goes_on_when_it_gets_more_trials():
    target = 0.25

    def train(trial):
        print("starts at 0")
        trial.report({"loss": abs(trial.params["x"] - target), "odd name (%)": True})

    def search(trials):
        keys = {"space": {"x": {"uniform": [0, 1]}}, "search": {"sampler": "tpe", "trials": trials}}
        return descending(trainable=train, ranks=1, **keys).run()

    first, second = search(4), search(7)
    assert (len(first.trials), len(second.trials)) == (4, 7)
    assert {trial.id for trial in first.trials} < {trial.id for trial in second.trials}
    assert all(
        trial.score == abs(trial.params["x"] - target) and starts(trial) == 1 for trial in second.trials
    )


@pytest.mark.parametrize(
    "search", [{}, pytest.param({"sampler": "tpe", "trials": 6}, marks=pytest.mark.heavy)]
)
def test_gangs_of_several_sizes_take_turns(search):
    space = {"parallel.data": [1, 2, 3], "x": [1, 2]}
    results = descending(ranks=None, space=space, search=search, prune="none").run()
    assert [trial.state for trial in results.trials] == ["completed"] * 6
    assert all(
        len(list(trial.dir.glob("facts-*"))) == trial.params["parallel.data"] for trial in results.trials
    )


@pytest.mark.parametrize(("max_disk", "kept"), [(1000, 2), (3, 0)])
def test_checkpoints_stay_within_max_disk(max_disk, kept):
    results = descending(space={"x": [1, 2]}, checkpoint={"every": 0, "keep": 2, "max_disk": max_disk}).run()
    assert [trial.state for trial in results.trials] == ["completed"] * 2
    assert len(list(results.dir.glob("trials/*/checkpoints/*"))) == kept


def test_a_space_may_be_a_function_and_goes_on_from_its_folder():
    def space(trial):
        kind = trial.suggest_categorical("kind", ["a", "b"])
        return {"x": trial.suggest_float("a", 0, 1) if kind == "a" else 2 + trial.suggest_int("b", 0, 99)}

    def search(trials):
        return descending(
            ranks=1, space=space, search={"sampler": "tpe", "trials": trials}, prune="none"
        ).run()

    first, second = search(3), search(5)
    assert {trial.id for trial in first.trials} < {trial.id for trial in second.trials}
    assert [(trial.score - trial.params["x"], starts(trial)) for trial in second.trials] == [
        (pytest.approx(0.05), 1)
    ] * 5


def test_a_probe_estimates_time_and_disk():
    keys = {
        "space": {"total": [100, 300]},
        "params": {"pause": 0.02, "bytes": 1000},
        "prune": "none",
        "ranks": 1,
    }
    estimate = descending(**keys).plan(probe=True)["estimate"]
    assert estimate.keys() >= {
        "seconds",
        "device_hours",
        "unpruned_device_hours",
        "disk_bytes",
        "gangs",
        "probed",
    }
    assert estimate["device_hours"] * 3600 >= 400 * 0.02
    assert (estimate["disk_bytes"], estimate["gangs"]) == (3000, 2)


@pytest.mark.parametrize("line", ["iter {step}: loss 1.0", "loading"], ids=["no total", "no report"])
def test_a_probe_gives_up_on_a_script_that_does_not_say_how_long_it_is(line, monkeypatch):
    monkeypatch.setattr("sweeps.driver.probe._SECONDS_WITHOUT_TOTAL", 0)
    monkeypatch.setattr("sweeps.driver.probe._PATIENCE_SECONDS", 1 if line == "loading" else 1e9)
    write("t.py", f"import time\nfor step in range(10**9):\n    print(f'{line}')\n    time.sleep(0.1)")
    endless = Sweep(command="t.py ${lr}", space={"lr": [1, 2, 3]}, objective=LOSS)
    assert "set `metrics.total`" in refusal(lambda: endless.plan(probe=True))


def test_a_folder_of_format_1_opens_and_resumes():
    shutil.copytree(Path(__file__).with_name("format_1"), "project")
    before = Results.load("project/stored")
    assert [trial.state for trial in before.trials] == ["completed", "paused", "pending"]
    after = Sweep.from_file("project/sweep.yaml").run("project/stored")
    assert [(trial.score, starts(trial)) for trial in after.trials] == [(1.1, 1), (2.1, 2), (3.1, 1)]
    assert "starts at step 6" in after.trials[1].log().read_text()
    client, _, children = mlflow_runs(after)
    assert [len(client.get_metric_history(run.info.run_id, "loss")) for run in children.values()] == [10] * 3


@pytest.mark.heavy
def test_a_model_that_is_too_big_for_one_rank_runs_in_the_layout_that_the_probe_found_fastest(capsys):
    model = {"layers": 2, "hidden": 256, "heads": 4}
    params = {
        "model": model,
        "data": "generated",
        "steps": 6,
        "log_interval": 1,
        "batch_size": 2,
        "max_length": 32,
    }
    keys = {"trainable": "pair_classification", "params": params, "objective": LOSS | {"metric": "eval_loss"}}
    whole = sum(Sweep(**keys).plan()["trials"][0]["memory"].values())
    results = Sweep(**keys, parallel="auto", resources={"memory": whole}).run()
    assert re.search(r"Probing [23] layouts", capsys.readouterr().err)
    assert (results.best.state, results.best.details.ranks) == ("completed", 2)
