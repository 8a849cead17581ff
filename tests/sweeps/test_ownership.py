"""No command writes over, or deletes, a file that is not ours."""

import shutil
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.decision.export import export
from sweeps.store.folder import SweepFolder
from sweeps.store.outputs import check_file, new_folder
from tests.simulation import Simulation, Watcher
from tests.support import LOSS, SWEEP, isolated, refusal, sweep, write


def simulate(folder="sim", xs=(1, 2), **keys):
    write("train.py", "def train(trial):\n    pass")
    keys = {"trainable": "train.py:train", "objective": LOSS, "space": {"x": list(xs)}, **keys}
    return Simulation(Sweep(**keys), folder)


def files(folder="."):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@pytest.mark.parametrize("is_folder", [True, False])
@pytest.mark.parametrize("name", sorted(one.name for one in SweepFolder("sim").entries))
def test_a_folder_that_has_a_users_file_under_any_of_our_names_is_refused_untouched(name, is_folder):
    write(f"sim/{name}/mine" if is_folder else f"sim/{name}", '{"name": "mine"}')
    before = files("sim")
    assert f"already holds {name}" in refusal(simulate().run)
    assert files("sim") == before


def test_a_users_other_files_stay_also_among_the_requests():
    write("sim/notes.txt", "mine")
    simulate().run()
    write("sim/requests/budget.txt", "mine too")
    assert simulate(xs=(0, 1)).run().best.score == 0.05
    assert Path("sim/notes.txt").read_text() + Path("sim/requests/budget.txt").read_text() == "minemine too"


def test_a_report_replaces_only_a_report():
    simulate().run()
    Path("link.html").symlink_to("sim/study.journal")
    before = files()
    assert "train.py exists already" in sweep("report", "sim", "-o", "train.py").stderr
    for ours in ("sim/study.journal", "link.html", "sim/driver.log"):
        assert "is part of the sweep" in refusal(check_file, Path(ours))
    assert "train.py is no folder" in refusal(check_file, Path("train.py/a/b.html"))
    assert files() == before
    assert [
        sweep("report", "sim", "-o", write("old.html", "")).returncode,
        sweep("report", "sim", "-o", "old.html").returncode,
    ] == [0, 0]


def test_check_and_init_refuse_before_their_work():
    write("s.yaml", "command: touch ran\ncases: {a: {}}")
    write("sweep.schema.json", '{"$defs": {}}')
    before = files()
    for command in (("check", "s.yaml", "--junit", "s.yaml"), ("init",)):
        done = sweep(*command)
        assert (done.returncode, "exists already" in done.stderr, files()) == (2, True, before)
    assert [sweep("init", f"new/{name}.yaml").returncode for name in "ab"] == [0, 0]


@pytest.mark.parametrize("target", ["link", "dangling", ".", "new/deeper"])
def test_an_export_goes_into_any_empty_folder(target, monkeypatch):
    results = Results.load(simulate().run().dir.absolute())
    Path("empty").mkdir()
    Path("link").symlink_to("empty")
    Path("dangling").symlink_to("elsewhere")
    monkeypatch.chdir("empty" if target == "." else ".")
    export(results, results.best, Path(target), Watcher())
    assert sorted(one.name for one in Path(target).iterdir()) == ["checkpoint", "sweep.yaml"]
    assert "exists already" in refusal(export, results, results.best, Path(target), Watcher())


def test_an_export_goes_into_a_mount_point():
    simulate().run()
    script = 'mkdir out && mount -t tmpfs none out && "$0" export sim -o out && ls -A out'
    done = sweep("-c", script, SWEEP, program=isolated("unshare", "--mount", "sh"))
    assert done.stdout.endswith("checkpoint\nsweep.yaml\n"), done.stderr


def test_a_failed_export_leaves_nothing_and_a_file_that_came_meanwhile_stays():
    Path("out").mkdir()

    def fill():
        with new_folder(Path("out")) as draft:
            write(draft / "a", "ours")
            write(draft / "b", "ours")
            write("out/b", "theirs")

    assert ("exists already" in refusal(fill), files("out")) == (True, {Path("out/b"): b"theirs"})


def checkpoints():
    return sorted(Path("store").glob("*/*/checkpoints/*/weights"))


@pytest.mark.parametrize("has_identity", [True, False])
def test_a_copy_that_is_extended_leaves_the_originals_checkpoints_and_has_its_own(has_identity):
    storage = {"checkpoints": "store"}
    original = simulate(storage=storage).run()
    (kept,) = checkpoints()
    if not has_identity:
        Path("sim/sweep.id").unlink()
    for name, xs, score in (("same", (1, 2), 1.05), ("better", (0, 1, 2), 0.05)):
        shutil.copytree("sim", name)
        results = simulate(name, xs, storage=storage).run()
        export(results, results.best, Path(name, "model"), Watcher())
        assert (results.best.score, results.details.manifest.uid == original.details.manifest.uid) == (
            score,
            False,
        )
    assert (kept.exists(), len(checkpoints())) == (True, 3)


def test_a_folder_that_is_renamed_or_loses_its_manifest_keeps_its_checkpoints():
    storage = {"checkpoints": "store"}
    uid = simulate(storage=storage).run().details.manifest.uid
    write(Path("sim").rename("renamed") / "sweep.json", "")
    assert simulate("renamed", (0, 1, 2), storage=storage).run().details.manifest.uid == uid
    assert len(checkpoints()) == 1
