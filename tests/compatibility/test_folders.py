"""Sweep folders that releases wrote, less their caches and mirrors, open, resume and export.

`format_1/` holds three projects, each with its sweep folder. `format_2/` has a later folder for each, a
project whose script loads its best model, one whose language model splits a table, and one with repeats.
`format_3/` has a folder for each of the three too, and a script whose folds were raced and then cleaned.
"""

import shutil
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.decision.export import export
from sweeps.results.confirmation import stored_verdict
from tests.simulation import Simulation, Watcher
from tests.support import mlflow_runs, refusal

pytestmark = pytest.mark.usefixtures("ray_cluster")


def project(name, format=1):
    shutil.copytree(Path(__file__).with_name("format_1") / name, "project")
    if format != 1:
        shutil.rmtree("project/stored")
        shutil.copytree(Path(__file__).with_name(f"format_{format}") / name, "project/stored")
    return Results.load("project/stored")


def resume(*options):
    return Sweep.from_file("project/sweep.yaml", set=options).run("project/stored")


def states(results):
    return {trial.id: trial.state for trial in results.trials}


def logs(results):
    return {trial.id: trial.log().read_text() for trial in results.trials if trial.is_finished}


def test_a_function_with_paused_and_pruned_trials():
    before = project("function")
    assert states(before) == {
        "6d7fff5c3b59": "paused",
        "ef11635f0f46": "paused",
        "b10e7b10718f": "paused",
        "df53d51f1689": "paused",
        "a3ad82895ee3": "pruned",
        "364e4992b291": "pending",
    }
    finished, after = logs(before), resume()
    assert states(after).keys() == states(before).keys()
    assert (after.best.id, after.best.score) == ("6d7fff5c3b59", 1.05)
    assert all(trial.is_finished for trial in after.trials)
    assert finished.items() <= logs(after).items()
    assert after.best.log().read_text().count("starts at step 1\n") == 1
    export(after, after.best, Path("model"), Watcher())
    assert Path("model/checkpoint/weights").read_text() == "20 1"


@pytest.mark.parametrize(
    ("format", "others"), [(2, {4: "pending", 6: "pending"}), (3, {4: "paused", 6: "pruned"})]
)
def test_a_function_with_an_added_trial(format, others):
    before, expected = project("function", format), {1: "paused", 2: "paused", 3: "paused", 5: "pruned"}
    assert {trial.params["x"]: trial.state for trial in before.trials} == expected | others | {1.5: "pending"}
    finished, after = logs(before), resume()
    assert states(after).keys() == states(before).keys()
    assert (after.best.id, after.best.score) == ("6d7fff5c3b59", 1.05)
    assert all(trial.is_finished for trial in after.trials)
    assert [trial.params for trial in after.trials if trial.is_added] == [{"x": 1.5}]
    assert finished.items() <= logs(after).items()
    assert after.best.log().read_text().count("starts at step 1\n") == 1


EARLIER_DRAWS = (["174ff55eff3a", "5db089911d46", "0469ecc950b1"], "0.5488135039273248")


@pytest.mark.parametrize(
    ("format", "ids", "weights"),
    [
        (1, *EARLIER_DRAWS),
        (2, *EARLIER_DRAWS),
        (3, ["4210a52c65ad", "4d18addeed73", "a788550365f2"], "0.4249882596312272"),
    ],
)
def test_a_command_under_a_sampler(format, ids, weights):
    before = project("command", format)
    assert list(states(before).items()) == [(one, "completed") for one in ids]
    export(before, before.best, Path("model"), Watcher())
    assert Path("model/model.safetensors").read_text() == weights
    finished, after = logs(before), resume("search.trials=4")
    assert list(states(after).values()) == ["completed"] * 4
    assert finished.items() <= logs(after).items()
    assert len(mlflow_runs(after)[2]) == 4


@pytest.mark.parametrize("format", [1, 2, 3])
def test_a_built_in_task(format):
    before = project("built_in", format)
    assert list(states(before).items()) == [("8588ac3e0a99", "completed"), ("3ab65214e61d", "completed")]
    finished, after, watcher = logs(before), resume(), Watcher()
    assert [(one.id, one.score) for one in after.trials] == [(one.id, one.score) for one in before.trials]
    assert logs(after) == finished
    assert export(after, after.best, Path("model"), watcher) == []
    assert not any("trained again" in note for note in watcher.notes)
    assert Path("model/model.safetensors").exists()


@pytest.mark.parametrize("format", [2, 3])
def test_the_verdict_of_confirm(format):
    project("built_in", format)
    verdict = stored_verdict(resume())
    assert (verdict["winner"], [one["name"] for one in verdict["finalists"]]) == (
        None,
        ["lr=0.01", "lr=0.02"],
    )
    assert list(states(Results.load("project/stored/confirm")).values()) == ["completed"] * 4


def test_the_test_score_and_the_runs_of_format_3():
    results = project("built_in", 3)
    assert [run["versions"]["ray"] for run in results.runs] == ["2.61.0"]
    assert "trial 8588ac3e0a99 has eval_loss 0.6931" in Sweep().report(resume().dir).read_text()


def test_raced_folds_of_a_base_config_whose_losers_were_cleaned():
    shutil.copytree(Path(__file__).with_name("format_3") / "own_project", "project")
    before = Results.load("project/stored")
    ran = {one.id: one.details.status.spans for one in before.trials}
    for results in (before, resume()):
        assert [(one["name"], len(one["scores"]), bool(one["dropped"])) for one in results.settings] == [
            ("optim.lr=1", 4, False),
            ("optim.lr=2", 3, True),
            ("optim.lr=4", 2, True),
        ]
        assert {one.id: one.details.status.spans for one in results.trials} == ran
    assert next(Sweep().export("project/stored").rglob("model.safetensors")).read_text() == "1.0"
    assert "sweep clean" in refusal(Sweep().export, "project/stored", trial="289fc6cc11af", output="loser")


def test_a_requirement_an_added_trial_and_a_new_sweep_build_on_a_released_folder():
    before = project("function")
    assert before.trials[0].curves["loss"][0] == (1, 2)
    Sweep().add({"x": 1.5}, "project/stored")
    after = resume("objective.require=loss > 1.2")
    assert (after.best.params, after.best.is_added) == ({"x": 1.5}, True)
    search = "search={sampler: tpe, trials: 1, learn_from: project/stored}"
    options = [search, "space.x=[1, 1.5, 9]", "objective.require=loss > 1.2"]
    later = Sweep.from_file("project/sweep.yaml", set=options).run("later")
    assert [trial.params for trial in later.trials] == [{"x": 9}]
    assert Results.load("later", "project/stored").best.id == after.best.id


def test_a_script_that_loaded_its_best_model_is_scored_again_and_not_run():
    shutil.copytree(Path(__file__).with_name("format_2") / "best_model", "project")
    assert Results.load("project/stored").best.params == {"lr": 0.0001}
    for after in (resume(), resume()):
        assert (after.best.params, round(after.best.score, 3), after.best.score_step) == (
            {"lr": 0.01},
            0.418,
            4,
        )
        assert ([len(trial.details.status.spans) for trial in after.trials], after.notes) == ([1, 1], [])


@pytest.mark.parametrize(("on_change", "doubted", "runs"), [(None, 1, 0), ("keep", 0, 0), ("redo", 0, 1)])
def test_a_result_that_cannot_be_scored_again_is_named_until_the_user_decides(on_change, doubted, runs):
    shutil.copytree(Path(__file__).with_name("format_2") / "best_model", "project")
    shutil.rmtree("project/stored/trials/196d20428857/output/checkpoint-4")
    for options in ({"on_change": on_change}, {}):
        simulation = Simulation(
            Sweep.from_file("project/sweep.yaml"), "project/stored", loss=lambda *_: {"eval_loss": 0}
        )
        notes = simulation.run(**options).notes
        assert ["196d20428857" in one and "--on-change redo" in one for one in notes] == [True] * doubted
        assert len(simulation.assignments) == (runs if options else 0)


def repeated(name):
    """The stored results, and a simulation of the next run, in which `lr=0.01` has one lucky repeat."""
    shutil.copytree(Path(__file__).with_name("format_2") / "repeats", "project")
    table = {0.001: [0.72, 0.80, 0.88], 0.01: [0.65, 0.75, 0.91]}

    def accuracy(params, step):
        return {"accuracy": table.get(params["lr"], [0.5] * 3)[params.get("fold", params.get("seed"))]}

    def run():
        simulation = Simulation(Sweep.from_file(f"project/{name}.yaml"), f"project/{name}", loss=accuracy)
        return simulation.run(), {one.id for one in simulation.assignments}

    return Results.load(f"project/{name}"), run


def test_folds_of_format_2_keep_their_winner_until_a_run_says_that_it_averages_them():
    before, run = repeated("folds")
    assert (before.best.name, before.objective.over) == ("lr=0.01 fold=2", ("seed",))
    after, trained = run()
    assert (after.best.name, trained) == ("lr=0.001 fold=2", set())
    assert "Trials that differ only in fold are now averaged" in after.notes[-1]


@pytest.mark.parametrize("runs", [1, 2])
def test_the_single_trials_that_a_random_search_of_format_2_drew_stay_in_its_ranking(runs):
    before, run = repeated("seeds")
    for _ in range(runs):
        after, trained = run()
    assert {(one.id, one.score) for one in before.trials} <= {(one.id, one.score) for one in after.trials}
    assert {one["name"] for one in after.settings} == {f"lr={one.params['lr']}" for one in before.trials}
    assert trained.isdisjoint(one.id for one in before.trials) and len(after.settings[0]["scores"]) == 3
