"""Which project a sweep folder belongs to, also once either has been copied or moved."""

import shutil
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.decision.export import export
from sweeps.decision.rerun import plan_again, resolved_point
from tests.simulation import Simulation, Watcher
from tests.support import refusal, write


def project(folder):
    write(f"{folder}/train.py", "def train(trial): ...")
    write(
        f"{folder}/sweep.yaml",
        "trainable: train.py:train\nspace: {x: [1, 2]}\nobjective: {metric: loss, mode: min}",
    )


def run(file, folder, *options, **keywords):
    simulation = Simulation(Sweep.from_file(file, set=options), folder)
    simulation.run(**keywords)
    return simulation.steps


def test_the_folder_of_another_projects_file_is_refused():
    project("all/a"), project("all/b")
    run("all/a/sweep.yaml", "all/runs/sweep")
    shutil.copytree("all", "copy")
    for parent in ("all", "copy"):
        message = refusal(run, f"{parent}/b/sweep.yaml", f"{parent}/runs/sweep")
        assert (
            f"{parent}/runs/sweep belongs to another file, {Path(parent).absolute()}/a/sweep.yaml" in message
        )
        assert run(f"{parent}/a/sweep.yaml", f"{parent}/runs/sweep") == 0
    assert run("all/b/sweep.yaml", "all/runs/sweep", on_change="keep") == 0


def test_a_second_file_of_the_project_and_a_project_or_a_folder_that_has_moved_go_on():
    project("a")
    run("a/sweep.yaml", "runs/sweep")
    assert run(shutil.copy("a/sweep.yaml", "a/v2.yaml"), "runs/sweep") == 0
    assert run("a/v2.yaml", shutil.move("runs", "archive") + "/sweep") == 0
    assert run(shutil.move("a", "b") + "/v2.yaml", "archive/sweep") == 0


@pytest.mark.parametrize("relocate", [shutil.copytree, shutil.move])
def test_confirm_and_export_take_the_code_and_the_paths_of_the_project_that_came_along(relocate):
    project("old")
    write("old/data.txt", "")
    run("old/sweep.yaml", "old/runs/sweep", "space.data=[old/data.txt]")
    relocate("old", "new")
    results, new = Results.load("new/runs/sweep"), Path("new").absolute()
    plan = plan_again(results, [resolved_point(results, results.best)], {})
    assert (plan.trainable.entry().file, plan.example.params["data"]) == (
        f"{new}/train.py",
        f"{new}/data.txt",
    )
    assert plan.example.id == results.best.id
    export(results, results.best, Path("model"), Watcher())
    exported = Sweep.from_file("model/sweep.yaml")._source.document.tree
    assert (exported["trainable"], exported["params"]["data"]) == (f"{new}/train.py:train", f"{new}/data.txt")
