"""Damage to a sweep folder costs only what was damaged, and never gives a false score. No Ray."""

import os
import random
import shutil
import sqlite3
from pathlib import Path

import pytest

from sweeps import InputError, Results, Sweep
from sweeps.core.messages import Ended
from sweeps.decision.export import export
from sweeps.decision.rerun import require_best
from sweeps.store.checkpoints import checkpoint_key
from tests.damage import WAYS, damage
from tests.simulation import Simulation, Watcher
from tests.support import LOSS, mlflow_runs, refusal, write

KINDS = [
    "sweep.json",
    "sweep.id",
    "sweep.lock",
    "activity.json",
    "study.journal",
    "trials/*/config.json",
    "trials/*/metrics.jsonl",
    "trials/*/checkpoints/*/weights",
]
SEEDS = range(int(os.environ.get("SWEEP_EXAMPLES", 2)))


def simulate(folder="sim", **keys):
    """It raises if a trial goes on from weights that are not its own."""
    write("train.py", "def train(trial):\n    pass")
    keys = {"trainable": "train.py:train", "objective": LOSS, "space": {"x": range(5)}, **keys}

    def load(assignment, step):
        if assignment.checkpoint and step == assignment.checkpoint.step + 1:
            saved = run.store.local(checkpoint_key(assignment.id, step - 1)) / "weights"
            assert saved.read_text() == str(assignment.params)

    run = Simulation(Sweep(**keys), folder, gangs=2, fault=load)
    return run


def scores(results):
    return {one.point["x"]: one.score for one in results.trials if one.state == "completed"}


def trained(run):
    return {one.id for one in run.assignments}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("turns", [None, 14], ids=["finished", "interrupted"])
def test_the_next_run_ends_with_the_undisturbed_winner(turns, kind, way):
    for seed in SEEDS:
        generator, folder = random.Random(f"{turns} {kind} {way} {seed}"), f"sim-{seed}"
        prune = ["none", "auto"][seed % 2]
        before = simulate(folder, prune=prune).run(turns, is_killed=False)
        file = generator.choice(sorted(Path(folder).glob(kind)))
        damage(file, way, generator)
        try:
            shown = scores(Results.load(folder))
        except InputError as error:
            assert f"{file.name} is damaged or gone" in str(error)
        else:
            assert all(score == x + 0.05 for x, score in shown.items())
        again = simulate(folder, prune=prune)
        after = again.run()
        assert (after.best.score, after.notes) == (0.05, [])
        assert all(score == x + 0.05 for x, score in scores(after).items())
        if kind != "study.journal":
            assert not trained(again) & {one.id for one in before.trials if one.state == "completed"}
        reversed_ = simulate(folder, prune=prune, objective=LOSS | {"mode": "max", "at": "best"}).run()
        assert reversed_.best.score == 5
        assert all(score == x + 1 for x, score in scores(reversed_).items())


@pytest.mark.parametrize("fill", [True, False], ids=["filled", "removed"])
def test_any_one_line_of_the_journal_costs_one_trial_at_most(fill):
    keys = {"space": {"x": range(3)}, "prune": "none", "params": {"steps": 2}}
    simulate("first", **keys).run()
    simulate("first", **keys, objective=LOSS | {"at": "best"}).run()
    lines = Path("first/study.journal").read_bytes().splitlines(keepends=True)
    for place, line in enumerate(lines):
        shutil.copytree("first", folder := f"sim-{place}")
        lost = b"\0" * (len(line) - 1) + b"\n" if fill else b""
        Path(folder, "study.journal").write_bytes(b"".join([*lines[:place], lost, *lines[place + 1 :]]))
        again = simulate(folder, **keys)
        assert (scores(again.run()), len(trained(again)) <= 1) == ({0: 0.5, 1: 1.5, 2: 2.5}, True), place
        if fill:
            assert "study.journal is damaged" in again.watcher.notes[0]
            assert b"\0" in Path(folder, "superseded/study.journal-1").read_bytes()


def test_a_last_line_that_ends_in_nuls_is_named_and_nothing_is_exported_before_it_is_mended():
    journal = simulate().run().dir / "study.journal"
    journal.write_bytes(journal.read_bytes()[:-20] + b"\0" * 19 + b"\n")
    assert "study.journal is damaged" in Results.load("sim").notes[0]
    assert "Run the sweep again" in refusal(require_best, Results.load("sim"))
    assert require_best(simulate().run()).score == 0.05


def test_a_journal_that_lost_a_change_of_the_objective_shows_no_score_of_the_old_one():
    journal = simulate(prune="none").run().dir / "study.journal"
    earlier, other = (
        journal.read_bytes(),
        simulate(prune="none", objective=LOSS | {"mode": "max", "at": "best"}),
    )
    other.run()
    journal.write_bytes(earlier)
    shown = Results.load("sim")
    maximised, damaged = shown.notes
    assert (shown.best, "is maximised" in maximised, "journal is damaged" in damaged) == (None, True, True)
    assert (other.run().best.score, other.steps) == (5, 0)


def test_a_search_that_has_lost_its_journal_tries_the_same_points_and_keeps_their_files():
    keys = {"space": {"x": {"uniform": [0, 1]}}, "search": {"sampler": "tpe", "trials": 14}, "prune": "none"}
    before = simulate(**keys).run()
    Path("sim/study.journal").unlink()
    again = simulate(**keys)
    assert scores(again.run()) == scores(before)
    assert "14 trials: to start again" in again.watcher.notes[0]
    assert len(list(Path("sim/superseded").iterdir())) == 14


def test_a_damaged_checkpoint_is_named_and_set_aside_and_only_its_trial_starts_again():
    simulate(prune="none").run(10, is_killed=False)
    first, second = sorted(Path("sim").resolve().glob("trials/*/checkpoints/*/weights"))
    first.write_bytes(b"\0" * first.stat().st_size)
    write(second.with_name("converted.bin"), "the user's")
    again = simulate(prune="none")
    assert len(scores(again.run())) == 5
    (note,) = [note for note in again.watcher.notes if "starts again" in note]
    assert f"{first} is damaged" in note
    assert len(list(Path("sim").glob("superseded/*/weights"))) == 1


def test_a_damaged_final_checkpoint_is_not_exported():
    results = simulate().run()
    (file,) = results.best.dir.glob("checkpoints/*/weights")
    file.write_text("x" * file.stat().st_size)
    assert f"{file} is damaged" in refusal(export, results, results.best, Path("model"), Watcher())


def test_a_cut_curve_keeps_its_score_until_the_objective_changes():
    reports = simulate(prune="none").run().best.dir / "metrics.jsonl"
    reports.write_text(reports.read_text().splitlines(keepends=True)[0])
    same, other = simulate(prune="none"), simulate(prune="none", objective=LOSS | {"mode": "max"})
    assert (same.run().best.score, same.steps, str(reports) in "".join(same.watcher.notes)) == (0.05, 0, True)
    assert (scores(other.run())[0], other.steps, f"{reports} is damaged" in "".join(other.watcher.notes)) == (
        0.05,
        20,
        True,
    )


@pytest.mark.parametrize("storage", [{}, {"checkpoints": "elsewhere"}])
@pytest.mark.parametrize("at_step", [3, 30, 45])
def test_the_trials_folders_are_deleted_during_a_run(at_step, storage):
    run = simulate(objective=LOSS | {"mode": "max", "at": "best"}, limits={"retries": 0}, storage=storage)

    def delete(assignment, step):
        if run.steps == at_step:
            run.steps += 1
            shutil.rmtree("sim/trials")
            return Ended(error="FileNotFoundError")
        return None

    run.fault = delete
    results = run.run()
    assert (results.best.score, [one for one in results.trials if one.state == "failed"]) == (5, [])
    assert "was deleted while it ran" in "".join(run.watcher.notes)


def test_a_journal_that_is_cut_during_a_run_stops_it():
    run = simulate()
    run.fault = lambda assignment, step: run.steps == 20 and os.truncate("sim/study.journal", 500)
    assert "study.journal was changed or deleted" in refusal(run.run)
    assert simulate().run().best.score == 0.05


def test_an_mlflow_store_that_was_never_finished_is_made_anew_and_a_damaged_one_is_found():
    from sweeps.tracking.local_store import set_aside_if_unusable

    (run := simulate(space={"x": [0, 1]})).run()
    run.folder.mlflow.mkdir()
    sqlite3.connect(run.folder.mlflow_database).execute("CREATE TABLE experiments (name)").connection.close()
    assert len(mlflow_runs(run.run_mirrored())[2]) == 2
    assert "mlflow.db is damaged" in "".join(run.watcher.notes)
    whole = run.folder.mlflow_database.read_bytes()
    for way in (None, "emptied", "cut", "nul-filled"):
        notes = []
        run.folder.mlflow_database.write_bytes(whole)
        if way:
            damage(run.folder.mlflow_database, way, random.Random(way))
        set_aside_if_unusable(run.folder, notes.append)
        assert (len(notes), run.folder.mlflow_database.exists()) == ((1, False) if way else (0, True))


@pytest.mark.parametrize("way", WAYS)
def test_a_damaged_cache_is_not_used(way):
    from trainables.data.cache import building, is_built

    for name in ("tokens.npy", ".checksums"):
        with building(folder := Path("cache/tokens")) as draft:
            write(draft / "tokens.npy", "some tokens")
        assert is_built(folder)
        damage(folder / name, way, random.Random(0))
        assert not is_built(folder)
