"""What reaches MLflow while a part of it fails, and what the user is told."""

import threading
from pathlib import Path
from unittest import mock

import pytest
from mlflow import MlflowClient

from sweeps import Sweep
from sweeps.checking import doctor
from sweeps.tracking.mirror import Mirror
from sweeps.tracking.writer import MlflowWriter
from tests.simulation import Simulation
from tests.support import LOSS, mlflow_runs, wait_until


@pytest.fixture
def tracking(tmp_path):
    return f"sqlite:///{tmp_path}/mlflow.db"


def simulation(tracking):
    keys = {"space": {"x": [1, 2, 3, 4]}, "prune": "none", "storage": {"tracking": tracking}}
    return Simulation(Sweep(trainable=print, objective=LOSS, **keys))


def complaints(made):
    return [note for note in made.watcher.notes if "MLflow" in note]


def test_uploads_that_fail_hold_up_no_metric_and_follow_once_that_is_mended(tracking):
    obstacle = Path("no folder").absolute()
    obstacle.touch()
    MlflowClient(tracking).create_experiment("sweep", str(obstacle / "artifacts"))
    client, parent, children = mlflow_runs((made := simulation(tracking)).run_mirrored())
    assert sorted(run.data.metrics["sweep/score"] for run in children.values()) == [1.05, 2.05, 3.05, 4.05]
    assert {run.info.status for run in (parent, *children.values())} == {"FINISHED"}
    (note,) = complaints(made)
    assert "stays so until this is mended: it has the metrics, but files cannot be uploaded" in note
    assert [one.topic for one in doctor._stores(made.plan) if one.state == "FAILED"] == [
        "storage.tracking's files"
    ]

    obstacle.unlink()
    assert {one.state for one in doctor._stores(made.plan)} == {"ok"}
    client, parent, children = mlflow_runs((made := simulation(tracking)).run_mirrored())
    assert (complaints(made), made.steps) == ([], 0)
    for run in children.values():
        assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["config.json"]
        assert len(client.get_metric_history(run.info.run_id, "loss")) == 20


def test_a_trial_that_is_refused_holds_up_no_other(tracking, monkeypatch):
    write = MlflowWriter.write

    def refusing(self, trial, is_closing):
        if trial.definition.point == {"x": 1}:
            raise ValueError("too long")
        write(self, trial, is_closing)

    monkeypatch.setattr(MlflowWriter, "write", refusing)
    _, parent, children = mlflow_runs((made := simulation(tracking)).run_mirrored())
    assert (len(children), parent.info.status) == (3, "FINISHED")
    (note,) = complaints(made)
    assert note.startswith("MLflow is behind, and stays so until this is mended: too long.")


def test_a_run_that_broke_off_leaves_no_mirror_writing_and_blames_none():
    notes = []
    mirror = Mirror("Slow", mock.Mock, True, notes.append)
    mirror.start()
    mirror.wait(float("inf"))
    assert notes == []
    wait_until(lambda: "Slow mirror" not in [thread.name for thread in threading.enumerate()])
