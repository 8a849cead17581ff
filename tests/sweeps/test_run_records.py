"""What a run leaves and tells: `notify`, its provenance, and an MLflow store that can be moved."""

import json
import shutil
import subprocess
import threading
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from sweeps import Results, Sweep
from sweeps.scheduling import notify
from sweeps.store.folder import SweepFolder
from sweeps.tracking.local_store import for_server
from tests.simulation import Simulation
from tests.support import LOSS, holders_of, mlflow_runs, processes_in, refusal, write

pytestmark = pytest.mark.usefixtures("ray_cluster")

TRAIN = """
def train(trial):
    (trial.dir / "model.pt").write_text("weights")
    return {"loss": trial.params["lr"]}
"""


def searched(**keys):
    write("t.py", TRAIN)
    return Sweep(**{"name": "s", "trainable": "t.py:train", "space": {"lr": [0.1]}, "objective": LOSS} | keys)


def test_notify_hears_of_a_good_and_a_bad_end_and_is_not_stored():
    write("tell.py", "import sys; open('told', 'a').write(sys.stdin.read() + '\\n')")
    best = searched(notify="tell.py https://hooks.example/T0/sesame").run().best
    refusal(searched(notify="tell.py", objective={"metric": "f1", "mode": "max"}).run)
    good, bad = map(json.loads, Path("told").read_text().splitlines())
    assert (good["outcome"], good["best"], bad["outcome"]) == ("done", best.id, "failed")
    assert "`f1`" in bad["error"] and not holders_of("sesame", "runs")


@pytest.mark.parametrize(
    ("command", "note"),
    [
        ("sh -c 'echo no mail; exit 3'", "exited with status 3: no mail"),
        ("./absent", "could not be run"),
        ("sh -c 'sleep 600 & wait'", "was ended after"),
    ],
)
def test_a_notify_that_fails_or_hangs_costs_only_a_note(command, note, capsys, monkeypatch):
    monkeypatch.setattr(notify, "SECONDS", 2)
    assert searched(notify=command).run().best
    assert f"The command under `notify` {note}" in capsys.readouterr().err
    assert "sleep" not in [one.name() for one in processes_in(".")]


def test_each_run_that_trains_records_its_commit_its_versions_and_its_hardware():
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@a.example"]
    searched()
    for words in (["init", "-q"], ["add", "t.py"], ["commit", "-qm", "a"]):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    searched().run()
    searched().run()
    write("new.py", "")
    results = searched(space={"lr": [0.1, 0.2]}).run()
    assert [(run["commit"], run["is_dirty"]) for run in results.to_json()["runs"]] == [
        (commit, False),
        (commit, True),
    ]
    _, parent, children = mlflow_runs(results)
    assert [children[one.id].data.tags["git.dirty"] for one in results.trials] == ["false", "true"]
    assert parent.data.tags["version.torch"] == version("torch")
    for text in (Sweep().report("runs/s").read_text(), (Sweep().export("runs/s") / "sweep.yaml").read_text()):
        assert f"git commit {commit}; python " in text and "2 CPUs" in text


def test_a_sampled_rate_is_short_enough_for_mlflows_table_in_the_named_experiment():
    from mlflow import MlflowClient

    results = searched(space={"lr": [3.456789123456e-5]}, storage={"experiment": "/Shared/rates"}).run()
    client = MlflowClient(results.tracking_uri)
    run = client.get_run(results.best.mlflow_run_id)
    assert (run.data.params["lr"], client.get_experiment(run.info.experiment_id).name) == (
        "3.45679e-5",
        "/Shared/rates",
    )
    assert "an absolute path" in refusal(searched(storage={"tracking": "databricks"}).plan)


@pytest.mark.parametrize("first", ["ui", "run"])
def test_a_moved_folder_keeps_its_artifacts_and_its_registered_models(first):
    from mlflow import MlflowClient

    searched().run()
    Sweep().export("runs/s", register="mine")
    shutil.move("runs/s", "moved")
    with for_server(Results.load("moved") if first == "ui" else searched().run("moved")) as served:
        client = MlflowClient(served.tracking_uri, served.tracking_uri)
        assert "config.json" in [one.path for one in client.list_artifacts(served.best.mlflow_run_id)]
        source = Path(unquote(urlsplit(client.get_model_version_download_uri("mine", "1")).path))
    assert (source / "files/model.pt").read_text() == "weights"
    assert not Path("moved/superseded").exists() and not Path("runs/s").exists()


def test_the_ui_waits_for_a_starting_run_and_says_why_there_is_no_store():
    results, notes = Simulation(Sweep(trainable=print, space={"x": [1]}, objective=LOSS)).run(), []
    is_locked, is_waiting = threading.Event(), threading.Event()

    def hold():
        with SweepFolder("sim").locked():
            is_locked.set()
            is_waiting.wait()

    threading.Thread(target=hold).start()
    is_locked.wait()
    serving = for_server(results, lambda note: (notes.append(note), is_waiting.set()))
    assert "has no MLflow store" in refusal(serving.__enter__)
    assert notes == ["Waiting for the run to make its MLflow store."]


def test_tune_prints_nothing_of_a_trial_that_is_stopped(capfd):
    def train(trial):
        import time

        trial.report({"loss": 1}, 1, 10)
        SweepFolder(trial.dir.parents[1]).request_stop(None)
        time.sleep(600)

    with pytest.raises(KeyboardInterrupt):
        Sweep(trainable=train, space={"x": [1, 2, 3]}, objective=LOSS, limits={"grace": 0}).run()
    assert capfd.readouterr().out == ""
