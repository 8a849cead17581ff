"""What Python can read of one sweep, and several sweeps together."""

import csv
import json
import pickle
import runpy
from datetime import UTC, datetime
from pathlib import Path

import optuna
import pytest

from sweeps import Results, Sweep
from sweeps.sweep import default_folder
from tests.simulation import Simulation
from tests.support import LOSS, refusal, sweep, write, write_rows


def loss(params, step):
    return {"loss": params["x"] + params.get("bias", 0) + 1 / step, "size": -params["x"]}


def run(folder="sim", turns=None, **keys):
    keys = {"trainable": print, "objective": LOSS, "space": {"x": range(4)}, "prune": "none", **keys}
    return Simulation(Sweep(**keys), folder, loss=loss).run(turns)


def test_a_trial_has_its_curves_its_number_its_start_and_its_checkpoint():
    before = datetime.now(UTC).replace(microsecond=0)
    assert [one.number for one in run(space={"x": [3, 1, 2]}, turns=25).trials] == [0, 1, None]
    best, second, _ = run(space={"x": [3, 1, 2]}, objective=LOSS | {"at": "best"}).trials
    assert (best.number, second.number, best.curves["loss"][:2]) == (1, 2, [(1, 2.0), (2, 1.5)])
    assert before <= best.start_time <= second.start_time <= datetime.now(UTC)
    assert ((best.checkpoint / "weights").read_text(), second.checkpoint) == ("{'x': 1}", None)


def test_the_trials_that_an_edit_removed_are_there_on_request_and_not_in_the_study(monkeypatch):
    run()
    results = run(space={"x": [2, 3]}, objective=LOSS | {"require": "size < -2"})
    monkeypatch.chdir("/")
    assert [(one.params, one.score) for one in results.removed] == [({"x": 0}, 0.05), ({"x": 1}, 1.05)]
    best = results.study.best_trial
    assert (best.number, best.params, best.user_attrs["id"]) == (3, {"x": 3}, results.best.id)
    assert len(results.study.get_trials(states=[optuna.trial.TrialState.COMPLETE])) == 2


def test_the_study_has_every_objective_and_the_importances_name_the_axis_that_matters():
    results = run(
        space={"x": range(5), "idle": [0, 1]}, objective=LOSS | {"also": {"metric": "size", "mode": "max"}}
    )
    assert [one.values for one in results.study.best_trials] == [[0.05, 0], [0.05, 0]]
    assert max(results.importances, key=results.importances.get) == "x"


def test_several_sweeps_are_ranked_together_with_the_sweep_as_a_column():
    run("a", name="first", space={"x": [1, 2]}, params={"bias": 0})
    run("b", name="second", space={"x": [1, 2]}, params={"bias": -0.5})
    run("c", name="second", space={"x": [1]}, params={"bias": 0})
    results = Results.load("a", "b", "c", "./a")
    listed = [("b", 0.55), ("first", 1.05), ("c", 1.05), ("b", 1.55), ("first", 2.05)]
    assert [(one.sweep, one.score) for one in results.trials] == listed
    assert results.to_pandas()["sweep"].tolist() == [name for name, _ in listed]
    assert "Check that loss is measured alike" in results.notes[0]
    assert "is of one sweep" in refusal(lambda: results.study)
    table = sweep("results", "a", "b").stdout.splitlines()
    assert table[1].split()[:6] == ["#", "sweep", "trial", "x", "bias", "loss"]
    assert f"(trial {results.best.id} of second)." in "".join(table)
    assert next(csv.DictReader(sweep("results", "a", "b", "--csv").stdout.splitlines()))["sweep"] == "second"
    assert json.loads(sweep("results", "b", "a", "--json").stdout)["trials"][1]["sweep"] == "first"


def test_the_front_is_that_of_all_the_sweeps_and_their_seeds_are_not_pooled():
    keys = {
        "objective": LOSS | {"also": {"metric": "size", "mode": "min"}},
        "space": {"x": [0, 1], "seed": [0]},
    }
    run("a", name="a", **keys)
    run("b", name="b", params={"bias": 5}, **keys)
    assert [(one.sweep, one.params["x"]) for one in Results.load("b", "a").pareto_front] == [
        ("a", 0),
        ("a", 1),
    ]


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ({"metric": "size"}, "a ranks by the lowest final loss and b by the lowest final size"),
        ({"at": "best"}, "so their scores do not compare"),
        ({"require": "size < 0"}, "a and b differ in objective.require"),
    ],
)
def test_sweeps_with_other_objectives_are_refused(objective, message):
    run("a"), run("b", objective=LOSS | objective)
    assert message in refusal(Results.load, "a", "b")


@pytest.mark.parametrize("task", ["pair_classification", "causal_lm"])
def test_a_built_in_task_compares_only_on_the_same_dev_data(task):
    def rows(name, count):
        texts = [{"text": f"{name} {n} and so on"} for n in range(count)]
        labelled = [one | {"label": n % 2} for n, one in enumerate(texts)]
        return str(write_rows(f"{name}.jsonl", texts if task == "causal_lm" else labelled).absolute())

    for folder, train, dev in (("a", "one", "dev"), ("b", "two", "dev"), ("c", "one", "other")):
        data = {"train": rows(train, 40), "dev": rows(dev, 8)}
        params = {
            "data": data,
            "model": {"layers": 1, "hidden": 16, "heads": 2},
            "max_length": 16,
            "batch_size": 2,
        }
        built_in = Sweep(trainable=task, params=params, objective={"metric": "eval_loss", "mode": "min"})
        Simulation(built_in, folder, loss=lambda params, step: {"eval_loss": 1}).run()
    assert len(Results.load("a", "b").trials) == 2
    assert "a and c differ in their dev data, so their eval_loss" in refusal(Results.load, "a", "c")


def test_python_writes_the_report_and_exports_a_trial_that_breaks_a_requirement_with_a_note(capsys):
    results = run(objective=LOSS | {"require": "size < 0"}, checkpoint={"keep": 4})
    assert "x=1 wins" in Sweep().report("sim").read_text()
    assert (Sweep().export("sim") / "checkpoint/weights").read_text() == "{'x': 1}"
    assert (
        "require:"
        in (Sweep().export("sim", trial=results.trials[-1].id, output="worst") / "sweep.yaml").read_text()
    )
    assert "It breaks the requirement size < 0 (size is 0)." in capsys.readouterr().err
    assert "would be overwritten" in refusal(Sweep().export, "sim")
    assert "Did you mean `bf16`?" in refusal(Sweep().export, "sim", dtype="bfloat16")


def test_an_unnamed_sweep_of_another_function_gets_a_folder_of_its_own():
    def folder_of(trainable, **keys):
        unnamed = Sweep(trainable=trainable, objective=LOSS, space={"x": [len(folders)]}, **keys)
        folders.append(default_folder(Simulation(unnamed).plan))
        Simulation(unnamed, folders[-1]).run()

    def train(trial): ...

    def other(trial): ...

    first, second = (
        runpy.run_path(write(name, "def train(trial): ..."))["train"] for name in ("a.py", "b.py")
    )
    folders = []
    for trainable in (train, other, first, second, train, other, first, second):
        folder_of(trainable)
    assert [one.name for one in folders] == ["sweep", "sweep-other", "sweep-train", "sweep-train-2"] * 2
    folder_of(lambda trial: 1)
    folder_of(lambda trial: 2)
    folder_of(other, name="sweep")
    assert (len(set(folders)), folders[-1].name) == (6, "sweep")


def test_results_can_be_pickled():
    results = run()
    assert pickle.loads(pickle.dumps(results)).to_json() == results.to_json()


def test_the_settings_are_read_back_as_the_model_even_where_a_hidden_secret_breaks_their_rules():
    write("t.py", "")
    keys = {"trainable": None, "command": "t.py ${x}", "env": {"A": "b"}, "slurm": {"time": "2h"}}
    patterns = {"loss": r"https://me:FAKE1234@host/ (\S+)"}
    run(**keys, metrics={"patterns": patterns}, objective=LOSS | {"also": {"metric": "size", "mode": "min"}})
    manifest = Results.load("sim").details.manifest
    settings = manifest.settings
    assert (settings.metrics.patterns, settings.env) == (
        {"loss": r"https://me:***@host/ (\S+)"},
        {"A": "***"},
    )
    assert (settings.objective.also[0].metric, settings.limits.retries) == ("size", 2)
    assert manifest.to_json() == json.loads(Path("sim/sweep.json").read_bytes())
