"""`sweep finish`."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.decision.finish import finish
from tests.simulation import Simulation, Watcher
from tests.support import LOSS, mlflow_runs, refusal, sweep, write

TRAIN = """
    def train(trial):
        x = trial.params["x"]

        def save(folder):
            (folder / "x").write_text(f"{x} {step}")

        done = int((trial.restore_dir / "x").read_text().split()[1]) if trial.restore_dir else 0
        for step in range(done + 1, 21):
            loss = 0.1 if x == 1 and step > 15 else {0: 1.0, 1: 1.2, 2: 1.1}.get(x, 9 + x) + 0.1 / step
            trial.report({"loss": loss}, step=step, total=20, save=save)
"""


def late_winner(params, step):
    """As TRAIN: x=1 is third, and not far behind, until it is pruned. It would win."""
    x = params["x"]
    return 0.1 if x == 1 and step > 15 else {0: 1.0, 1: 1.2, 2: 1.1}.get(x, 9 + x) + 0.1 / step


def simulate(**keys):
    keys = {"trainable": print, "objective": LOSS, "space": {"x": range(5)}, **keys}
    return Simulation(Sweep(**keys), loss=late_winner)


@pytest.mark.parametrize("is_killed", [True, False])
@pytest.mark.parametrize("go_on", [{}, {"finish": []}])
def test_an_interrupted_finish_goes_on_under_either_command_and_is_not_pruned_again(is_killed, go_on):
    chosen = [trial.id for trial in simulate().run().could_still_win]
    simulate().run(3, is_killed=is_killed, finish=chosen)
    last = simulate()
    results = last.run(**go_on)
    assert ({one.id for one in last.assignments}, results.best.name) == ({*chosen}, "x=1")
    assert results.could_still_win == []


@pytest.mark.parametrize(
    ("checkpoint", "goes_on"), [({}, True), ({"max_disk": 25}, False), ({"keep": 0}, False)]
)
def test_it_goes_on_from_a_checkpoint_where_there_was_room_to_keep_one(checkpoint, goes_on):
    before = simulate(checkpoint=checkpoint).run()
    (trial,) = before.could_still_win
    holders = {path.parts[-3] for path in before.dir.glob("trials/*/checkpoints/*")}
    assert holders & {one.id for one in before.trials if one.pruned} == ({trial.id} if goes_on else set())
    finishing = simulate(checkpoint=checkpoint)
    best = finishing.run(finish=[trial.id]).best
    assert (best.id, [step for step, _ in best.curves["loss"]]) == (trial.id, list(range(1, 21)))
    assert finishing.steps == (20 - 20 * trial.progress if goes_on else 20)


def test_a_kept_checkpoint_is_given_up_under_at_best_since_it_lacks_the_best_so_far():
    (before,) = simulate().run().could_still_win
    after = simulate(objective=LOSS | {"at": "best"}).run().find(before.id)
    assert (before.details.checkpoint is None, after.state, after.details.checkpoint) == (
        False,
        "pruned",
        None,
    )


def test_it_runs_no_other_trial_of_an_unfinished_search():
    keys = {"space": {"x": {"uniform": [2, 9]}}, "search": {"sampler": "tpe", "trials": 30}}
    before = simulate(**keys).run(70, is_killed=False)
    chosen = next(trial.id for trial in before.trials if trial.state == "pruned")
    again = simulate(**keys)
    after = again.run(finish=[chosen])
    assert ([one.id for one in again.assignments], after.to_sample) == ([chosen], before.to_sample)
    assert after.find(chosen).state == "completed"


def test_what_cannot_be_finished_is_refused_with_the_way():
    results = simulate().run()
    assert "Call `finish()` on the Sweep" in refusal(finish, results, [], Watcher(), None)
    assert "has no trial `zz`" in refusal(finish, results, ["zz"], Watcher(), None)
    write("project/train.py", TRAIN), write("a.txt", ""), write("b.txt", "")
    file = write("project/s.yaml", f"trainable: train.py:train\nparams: {{x: 0}}\nobjective: {LOSS}")
    elsewhere = Simulation(Sweep.from_file(file, set=["space.data=[./a.txt, ./b.txt]"]), "other").run()
    assert "`--set prune=none`" in refusal(finish, elsewhere, [], Watcher(), None)


@pytest.mark.usefixtures("ray_cluster")
@pytest.mark.parametrize("search", ["{}", pytest.param("{sampler: tpe, trials: 4}", marks=pytest.mark.heavy)])
def test_a_folder_is_finished_from_what_it_stored_after_the_project_has_moved(search):
    write("project/train.py", TRAIN), write("project/data.txt", "")
    text = f"trainable: train.py:train\nparams: {{data: ./data.txt}}\nenv: {{A: b}}\nobjective: {LOSS}"
    file = write("project/s.yaml", text + f"\nsearch: {search}" + "\nprofiles: {wide: {space: {x: [0, 1]}}}")
    Simulation(
        Sweep.from_file(file, "wide", ["space.x=[0, 1, 2, 3]"]), "project/runs", loss=late_winner
    ).run()
    for simulated in Path("project/runs").glob("trials/*/checkpoints"):  # the function could not read them
        shutil.rmtree(simulated)
    stored = Path("project/runs/sweep.json").read_text()
    shutil.move("project", "moved")
    moved = Results.load("moved/runs")
    results = finish(moved, [trial.id for trial in moved.trials if trial.name == "x=1"], Watcher(), None)
    assert [(trial.name, trial.state) for trial in results.trials] == [
        ("x=1", "completed"),
        ("x=0", "completed"),
        ("x=2", "completed"),
        ("x=3", "pruned"),
    ]
    now, then = map(
        json.loads, (Path("moved/runs/sweep.json").read_text(), stored.replace("/project", "/moved"))
    )
    then["source"]["devices"] = now["source"]["devices"]  # they were simulated
    assert now == then | {"runs": now["runs"]}
    assert [file.read_text() for file in results.dir.glob("trials/*/checkpoints/*/*")] == ["1 20"]
    assert mlflow_runs(results)[1].data.tags["best.trial"] == results.best.id


@pytest.mark.usefixtures("ray_cluster")
def test_the_api_finishes_a_function_object():
    def train(trial):
        for step in range(1, 11):
            trial.report(
                {"loss": trial.params["x"] if step < 10 else -trial.params["x"]}, step=step, total=10
            )

    search = Sweep(trainable=train, space={"x": [0, 1, 2, 3]}, objective=LOSS)
    before = Simulation(search, loss=lambda params, step: params["x"]).run()
    assert search.finish("sim", trials="x=3").best.id == before.find("x=3").id


@pytest.mark.heavy
def test_the_command_that_a_run_prints_finds_the_winner():
    write("train.py", TRAIN)
    one_gang = f"resources: {{cpus_per_rank: {len(os.sched_getaffinity(0))}}}"
    write("s.yaml", f"trainable: train.py:train\nspace: {{x: [0, 1, 2, 3]}}\nobjective: {LOSS}\n{one_gang}")
    printed = sweep("run", "s.yaml", "--dir", "my runs").stdout
    assert "Best: x=0" in printed
    command = next(line for line in printed.splitlines() if " finish " in line)
    finished = sweep(*shlex.split(command)[1:])
    assert (finished.returncode, "Best: x=1" in finished.stdout, "could still" in finished.stdout) == (
        0,
        True,
        False,
    )
    assert "nothing to run" in sweep("run", "s.yaml", "--dir", "my runs").stderr
