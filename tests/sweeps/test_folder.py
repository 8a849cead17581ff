import json
import math
import os

import optuna
import pytest

from sweeps import Results
from sweeps.core.scoring.curve import Report
from sweeps.core.scoring.objective import Objective
from sweeps.core.state import Status, TrialState
from sweeps.store.folder import SweepFolder
from sweeps.store.journal import Definition, Journal
from sweeps.tracking.names import mlflow_name
from tests.support import LOSS, refusal, write


def add(record, trial_id, state, **status):
    return record.add(
        Definition(trial_id, {}, {}, {}, Objective(**LOSS), {}), Status(state, **status), {}, {}
    )


def test_the_record_is_an_optuna_study_that_survives_a_torn_write(own_folder):
    journal = own_folder / "study.journal"
    add(Journal(journal, "min"), "a", TrialState.COMPLETED, score=1.5, rungs={10: 2.0})
    with journal.open("ab") as file:
        file.write(b'{"op_code": 4, "wor')
    assert list(Journal(journal).trials) == ["a"]
    add(Journal(journal, "min"), "b", TrialState.PRUNED)
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(journal)))
    study = optuna.load_study(study_name="sweep", storage=storage)
    assert (study.best_value, study.trials[0].intermediate_values, len(study.trials)) == (1.5, {10: 2.0}, 2)


def test_reports_are_strict_json_and_a_torn_one_is_not_read():
    folder = SweepFolder("f").trial("t")
    folder.path.mkdir(parents=True)
    folder.append_reports([Report(1, 2, {"a": math.inf}), Report(2, 2, {"a": 1.0})])
    json.loads(folder.reports.read_text().splitlines()[0], parse_constant=pytest.fail)
    with folder.reports.open("a") as file:
        file.write('{"step": 3')
    assert [report.metrics["a"] for report in folder.read_reports()[0]] == [math.inf, 1.0]
    folder.keep_reports(1)
    assert len(folder.read_reports()[0]) == 1


def test_a_second_writer_is_refused_with_the_holder():
    with SweepFolder("f").locked():
        assert SweepFolder("f").is_locked()
        assert f"in use by process {os.getpid()}" in refusal(SweepFolder("f").locked().__enter__)
    assert not SweepFolder("f").is_locked()


def test_somebody_elses_files_are_left_alone():
    write("f/trials/notes.txt", "mine")
    assert "already holds trials" in refusal(SweepFolder("f").locked().__enter__)


def test_other_folders_and_newer_formats_are_refused():
    assert "is not a sweep folder" in refusal(Results.load, "f")
    write("f/sweep.json", '{"format": 99}')
    assert "Upgrade" in refusal(Results.load, "f")


@pytest.mark.parametrize(
    "name", ["loss", "eval/f1 score", "准确率", "top@5", "../x", "/a//b/", "", "x" * 300]
)
def test_mlflow_takes_every_name(name):
    from mlflow.utils.validation import _validate_metric

    _validate_metric(mlflow_name(name), 1.0, 1, 1)
    assert mlflow_name(name) != mlflow_name(name + "!")
    assert (mlflow_name(name) == name) == (name in ("loss", "eval/f1 score", "准确率"))
