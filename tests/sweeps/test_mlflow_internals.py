"""The direct writes to the folder's MLflow store, against those of MLflow's own client."""

import math
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from sweeps import Sweep
from sweeps.tracking.mlflow_internals import local_client
from tests.simulation import Simulation
from tests.support import LOSS, write


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/mlflow.db", tmp_path / "mlflow.db"


def rows_written_by(client, experiment, database):
    run = client.create_run(experiment, 5, {"a": "1"}, "x=1").info.run_id
    values = [("loss", 2, 1), ("loss", 1, 3), ("loss", 1, 3), ("nan", math.nan, 1), ("low", -math.inf, 1)]
    for more in (values, [("loss", 7, 2), ("loss", 2, 1), ("nan", 4, 2)]):
        points = [Metric(name, value, 10, step) for name, value, step in more]
        client.log_batch(run, points, [Param("x", "1")], [RunTag("b", str(len(more)))])
    client.set_tag(run, "a", "2")
    client.log_artifacts(run, str(write("files/inner/log.txt", "said").parent.parent))
    client.set_terminated(run, "KILLED", 9)
    assert Path(client.download_artifacts(run, "inner/log.txt")).read_text() == "said"
    with closing(sqlite3.connect(database)) as connection:
        return [
            sorted(
                repr(row).replace(run, "")
                for row in connection.execute(f"SELECT * FROM {table} WHERE run_uuid = ?", (run,))
            )
            for table in ("runs", "params", "tags", "metrics", "latest_metrics")
        ]


def test_the_rows_are_those_of_mlflows_client(store):
    own, direct = MlflowClient(store[0], store[0]), local_client(*store)
    experiment = own.create_experiment("s", Path("artifacts").absolute().as_uri())
    assert type(direct) is not MlflowClient
    assert rows_written_by(direct, experiment, store[1]) == rows_written_by(own, experiment, store[1])


def test_other_tables_are_left_to_mlflows_client(store):
    local_client(*store)
    with closing(sqlite3.connect(store[1])) as connection:
        connection.execute("ALTER TABLE runs ADD COLUMN owner TEXT")
    assert type(local_client(*store)) is MlflowClient


def test_a_further_trial_takes_no_statement_of_mlflows():
    def statements(trials):
        sweep = Sweep(trainable=print, objective=LOSS, space={"x": range(trials)}, prune="none")
        made = []

        def note(connection, cursor, statement, *rest):
            made.extend(
                [statement] * statement.startswith(("INSERT INTO runs", "UPDATE runs", "SELECT runs"))
            )

        sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", note)
        try:
            results = Simulation(sweep, f"s{trials}").run_mirrored()
        finally:
            sqlalchemy.event.remove(sqlalchemy.Engine, "before_cursor_execute", note)
        assert all(trial.mlflow_run_id for trial in results.load(results.dir).trials)
        return len(made)

    assert 0 < statements(2) == statements(8)
