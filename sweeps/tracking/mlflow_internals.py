"""Writes runs straight into the tables of the sweep folder's MLflow store, whose layout is private.

MLflow's own client takes 50 statements and several flushes for a trial, and makes an object for each point.
It falls minutes behind a sweep of many trials or reports. `tests/sweeps/test_mlflow_internals.py` holds the
rows to those of that client.
"""

import math
import sys
import time
import uuid
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunData, RunInfo, RunTag
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

from .local_store import connect

_POINT = ("key", "step", "timestamp", "value", "is_nan", "run_uuid")
_NEW_RUN = {
    **dict.fromkeys(("source_name", "entry_point_name", "source_version"), ""),
    **dict.fromkeys(("end_time", "deleted_time")),
    "source_type": "UNKNOWN",
    "user_id": "unknown",
    "status": "RUNNING",
    "lifecycle_stage": "active",
}
_COLUMNS = {
    "runs": ("run_uuid", "name", "experiment_id", "start_time", "artifact_uri", *_NEW_RUN),
    "params": ("key", "value", "run_uuid"),
    "tags": ("key", "value", "run_uuid"),
    "metrics": _POINT,
    "latest_metrics": _POINT,
}
_IF_LATER = """ON CONFLICT (key, run_uuid) DO UPDATE
SET step = excluded.step, timestamp = excluded.timestamp, value = excluded.value, is_nan = excluded.is_nan
WHERE (excluded.step, excluded.timestamp, excluded.value) > (step, timestamp, value)"""


def local_client(uri: str, database: Path) -> MlflowClient:
    """MLflow's own, if its tables are not those that we know."""
    _artifact_repos_cache.clear()  # it goes by the run's id, which a moved or copied folder has too
    client = _DirectClient(uri, database)
    return client if client.knows_tables() else MlflowClient(uri, uri)


class _DirectClient(MlflowClient):
    """Takes over the calls that are made for each trial. Names and values must be legal already."""

    def __init__(self, uri: str, database: Path) -> None:
        super().__init__(uri, uri)  # which makes the tables
        self._connection = connect(database)
        weakref.finalize(self, self._connection.close)
        # It still survives a killed driver. One that a power cut has damaged is made anew.
        self._connection.execute("PRAGMA synchronous = OFF")

    def knows_tables(self) -> bool:
        return all(
            {row[1] for row in self._connection.execute(f"PRAGMA table_info({table})")} == {*columns}
            for table, columns in _COLUMNS.items()
        )

    def _insert(self, verb: str, table: str, rows: Sequence[Sequence[object]], ending: str = "") -> None:
        names, places = ", ".join(_COLUMNS[table]), ", ".join("?" * len(_COLUMNS[table]))
        self._connection.executemany(f"{verb} INTO {table} ({names}) VALUES ({places}) {ending}", rows)

    def _look_up(self, query: str, key: str) -> str:
        ((value,),) = self._connection.execute(query, (key,)).fetchall()
        return str(value)

    def create_run(
        self,
        experiment_id: str,
        start_time: int | None = None,
        tags: Mapping[str, Any] | None = None,
        run_name: str | None = None,
    ) -> Run:
        if not run_name:  # MLflow makes one up
            return super().create_run(experiment_id, start_time, dict(tags or {}))
        run_id, began = uuid.uuid4().hex, start_time or _now()
        home = self._look_up(
            "SELECT artifact_location FROM experiments WHERE experiment_id = ?", experiment_id
        )
        artifacts, tags = f"{home}/{run_id}/artifacts", {**(tags or {}), "mlflow.runName": run_name}
        with self._connection:
            row = (run_id, run_name, experiment_id, began, artifacts, *_NEW_RUN.values())
            self._insert("INSERT", "runs", [row])
            self._insert("INSERT", "tags", [(*tag, run_id) for tag in tags.items()])
        info = RunInfo(
            run_id, experiment_id, "unknown", "RUNNING", began, None, "active", artifacts, run_name
        )
        return Run(info, RunData())

    def log_batch(
        self,
        run_id: str,
        metrics: Sequence[Metric] = (),
        params: Sequence[Param] = (),
        tags: Sequence[RunTag] = (),
        synchronous: bool | None = None,
    ) -> None:
        points = [(one.key, one.step, one.timestamp, *_stored(one.value), run_id) for one in metrics]
        latest: dict[str, tuple[Any, ...]] = {}
        for point in points:
            latest[point[0]] = max(point, latest.get(point[0], point))
        with self._connection:
            self._insert("INSERT OR IGNORE", "metrics", points)
            self._insert("INSERT", "latest_metrics", list(latest.values()), _IF_LATER)
            self._insert("INSERT OR IGNORE", "params", [(one.key, one.value, run_id) for one in params])
            self._insert("REPLACE", "tags", [(one.key, one.value, run_id) for one in tags])

    def set_tag(self, run_id: str, key: str, value: Any, synchronous: bool | None = None) -> None:
        self.log_batch(run_id, tags=[RunTag(key, str(value))])

    def set_terminated(self, run_id: str, status: str | None = None, end_time: int | None = None) -> None:
        with self._connection:
            values = (status or "FINISHED", end_time or _now(), run_id)
            self._connection.execute("UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?", values)

    def log_artifacts(self, run_id: str, local_dir: str, artifact_path: str | None = None) -> None:
        uri = self._look_up("SELECT artifact_uri FROM runs WHERE run_uuid = ?", run_id)
        LocalArtifactRepository(uri).log_artifacts(local_dir, artifact_path)


def _stored(value: float) -> tuple[float, bool]:
    """The columns `value` and `is_nan`."""
    if math.isfinite(value):
        return value, False
    return (0.0, True) if math.isnan(value) else (math.copysign(sys.float_info.max, value), False)


def _now() -> int:
    return int(time.time() * 1000)
