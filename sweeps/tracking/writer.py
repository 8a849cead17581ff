"""How a sweep looks in MLflow: one experiment, a parent run, and a child run for each trial."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from search_spaces.dotted import flatten
from search_spaces.identity import point_name, show, stable_hash

from ..curve import Objective
from ..folder import SweepFolder, write_json
from ..results import Results
from ..study.record import StoredTrial

_MAX_NAME, _MAX_VALUE = 250, 5000

_STATUSES = {"running": "RUNNING", "completed": "FINISHED", "diverged": "FAILED", "failed": "FAILED"}
"""Any other state is KILLED. The `state` tag tells them apart."""


def mlflow_name(name: str) -> str:
    """`name` if MLflow takes it, or else a legal one that is still distinct."""
    legal = re.sub(r"[^\w.\- :/]", "_", name)
    legal = "/".join("_" if part in ("", ".", "..") else part for part in legal.split("/"))
    legal = f"_{legal}" if legal.startswith("..") else legal
    return name if legal == name and len(name) <= _MAX_NAME else f"{legal[:200]}_{stable_hash(name)[:6]}"


def _text(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:_MAX_VALUE]


@dataclass
class _Child:
    run_id: str
    edition: int
    version: str = ""
    """Which state of the trial the run shows."""
    attempt: int = 0
    offset: int = 0
    steps: dict[str, int] = field(default_factory=dict)
    """The last step of each metric that an earlier attempt wrote, and that this one must not repeat."""


class Writer:
    def __init__(self, folder: SweepFolder) -> None:
        manifest = folder.read_manifest()
        assert manifest
        self._folder = folder
        folder.mlflow.mkdir(exist_ok=True)
        self._client = client = MlflowClient(folder.tracking_uri, folder.tracking_uri)
        experiment = client.get_experiment_by_name(manifest.name)
        if experiment and experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        self._experiment = (
            experiment.experiment_id
            if experiment
            else client.create_experiment(
                manifest.name,
                (folder.mlflow / "artifacts").as_uri(),
                tags={"mlflow.experimentKind": "custom_model_development"},
            )
        )
        self._notes = (
            {"mlflow.note.content": "\n\n".join(manifest.notes)[:_MAX_VALUE]} if manifest.notes else {}
        )
        self._children: dict[str, _Child] = {}
        self._saved_ids: dict[str, str] | None = None
        parent = None
        for run in self._runs():
            tags = run.data.tags
            if "sweep.trial" in tags:
                child = _Child(run.info.run_id, int(tags["sweep.edition"]), tags.get("sweep.version", ""))
                self._children[tags["sweep.trial"]] = child
            elif "sweep.parent" in tags:
                parent = run
        name = manifest.name if manifest.profile is None else f"{manifest.name} ({manifest.profile})"
        parent = parent or client.create_run(self._experiment, tags={"sweep.parent": "true"}, run_name=name)
        self._parent = parent.info.run_id
        client.update_run(self._parent, "RUNNING")
        # Tags, since params cannot change and a sweep can.
        objective = str(Objective(**manifest.objective))
        self._log(self._parent, tags={"objective": objective, "mlflow.note.content": "", **self._notes})
        client.log_dict(self._parent, manifest.settings, "settings.json")

    def _runs(self) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], page_token=token)
            yield from page
            if not (token := page.token):
                return

    def write(self, trial: StoredTrial) -> None:
        """Brings the trial's run up to date. Writing the same state twice changes nothing."""
        definition, status = trial.definition, trial.status
        child = self._children.get(definition.id)
        if child and child.edition != definition.edition:
            self._client.set_terminated(child.run_id, "KILLED")
            self._client.delete_run(child.run_id)
            del self._children[definition.id]
            child = None
        version = f"{trial.number}.{status.attempts}.{status.state}"
        if not status.attempts or (child and child.version == version and status.state != "running"):
            return
        child = child or self._create(trial)
        if child.attempt != status.attempts:
            self._begin_attempt(child, trial)
        folder = self._folder.trial(definition.id)
        reports, offset = folder.read_reports(child.offset)
        metrics = [
            Metric(name, value, int(report.time * 1000), report.step)
            for report in reports
            for name, value in zip(map(mlflow_name, report.metrics), report.metrics.values(), strict=True)
            if report.step > child.steps.get(name, -1)
        ]
        self._client.log_batch(child.run_id, metrics)
        child.offset = offset
        if child.version != version:
            self._change_state(child.run_id, trial)
            self._client.set_tag(child.run_id, "sweep.version", version)
            child.version = version

    def _create(self, trial: StoredTrial) -> _Child:
        definition = trial.definition
        tags = {
            "mlflow.parentRunId": self._parent,
            "sweep.trial": definition.id,
            "sweep.edition": str(definition.edition),
            **self._notes,
        }
        run = self._client.create_run(
            self._experiment, tags=tags, run_name=point_name(definition.point)[:_MAX_NAME]
        )
        self._children[definition.id] = _Child(run.info.run_id, definition.edition)
        return self._children[definition.id]

    def _begin_attempt(self, child: _Child, trial: StoredTrial) -> None:
        client, definition = self._client, trial.definition
        logged = client.get_run(child.run_id).data
        params = flatten(definition.params) | flatten(definition.layout, "parallel.")
        self._log(
            child.run_id, params={k: v for k, v in params.items() if mlflow_name(k) not in logged.params}
        )
        child.steps = {
            name: max(metric.step for metric in client.get_metric_history(child.run_id, name))
            for name in logged.metrics
        }
        child.attempt, child.offset = trial.status.attempts, 0

    def _change_state(self, run_id: str, trial: StoredTrial) -> None:
        status = trial.status
        self._log(run_id, tags={"state": status.state, "error": status.error or ""})
        if status.state == "running":
            self._client.update_run(run_id, "RUNNING")
            return
        if status.is_final:
            summary = {"sweep/progress": status.progress}
            if status.state == "completed" and status.score is not None:
                summary["sweep/score"] = status.score
            self._log(run_id, metrics=summary)
        folder = self._folder.trial(trial.definition.id)
        for file in (folder.config, *folder.path.glob("rank-*.log"), *folder.artifacts.glob("*")):
            if file.is_file():
                self._client.log_artifact(run_id, str(file))
        self._client.set_terminated(run_id, _STATUSES.get(status.state, "KILLED"))

    def save_run_ids(self) -> None:
        ids = {trial_id: child.run_id for trial_id, child in self._children.items()}
        if ids != self._saved_ids:
            write_json(self._folder.mlflow_runs, ids)
            self._saved_ids = ids

    def finish(self, results: Results) -> None:
        best = results.best
        known = self._client.get_run(self._parent).data
        for stale in (tag for tag in known.tags if tag.startswith("best.")):
            self._client.delete_tag(self._parent, stale)
        if best and best.score is not None:
            tags = {"best.trial": best.id} | {
                f"best.{name}": show(value) for name, value in best.point.items()
            }
            is_new = known.metrics.get("sweep/best_score") != best.score
            self._log(self._parent, tags=tags, metrics={"sweep/best_score": best.score} if is_new else {})
        is_whole = all(trial.is_finished for trial in results.trials)
        self._client.set_terminated(
            self._parent, ("FINISHED" if best else "FAILED") if is_whole else "KILLED"
        )

    def _log(
        self,
        run_id: str,
        metrics: Mapping[str, float] = {},
        params: Mapping[str, Any] = {},
        tags: Mapping[str, str] = {},
    ) -> None:
        now = int(time.time() * 1000)
        self._client.log_batch(
            run_id,
            [Metric(name, value, now, 0) for name, value in metrics.items()],
            [Param(mlflow_name(name), _text(value)) for name, value in params.items()],
            [RunTag(mlflow_name(name), _text(value)) for name, value in tags.items()],
        )
