"""How a sweep looks in MLflow: one experiment, a parent run, and a child run for each trial."""

import contextlib
import json
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from ..core.durability import write_json
from ..core.scoring.curve import Report
from ..core.scoring.objective import broken
from ..core.scoring.repeats import is_repeat
from ..core.secrets.names import is_surely_secret
from ..core.secrets.redaction import HIDDEN, Redactor, redacted
from ..core.state import TrialState
from ..own.search_spaces import flatten, point_name, show, stable_hash
from ..results import Results, settings_in
from ..store.folder import SweepFolder
from ..store.journal import Definition, StoredTrial
from ..store.provenance import Provenance, run_at
from ..store.secrets.record import trial_redactor
from ..store.trial_folder import TrialFolder
from .artifacts import Uploads, stage_artifacts
from .mlflow_internals import local_client
from .names import MAX_NAME, mlflow_name, parent_status, trial_status
from .own_runs import OwnRuns, read_own_runs
from .views import store_views

_MAX_VALUE = 5000


def _texts(values: Mapping[str, Any], redact: Redactor) -> Iterator[tuple[str, str]]:
    """Params or tags as MLflow takes them. Each is cut last, lest the start of a secret remain."""
    secrets = {
        name: value for name, value in values.items() if is_surely_secret(name.rpartition("/")[2], value)
    }
    for value in secrets.values():
        redact.learn(str(value))
    for name, value in redacted({**values, **dict.fromkeys(secrets, HIDDEN)}).items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield mlflow_name(redact(name)), redact(text)[:_MAX_VALUE]


def _shown_params(definition: Definition) -> dict[str, Any]:
    """MLflow's table cuts a sampled number off before its exponent. `config.json` has all its digits."""
    params = flatten(definition.params) | flatten(definition.layout, "parallel.")
    long = {name: one for name, one in params.items() if isinstance(one, float) and len(repr(one)) > 12}
    return params | {name: show(value) for name, value in long.items()}


def _provenance_tags(run: Provenance | None) -> dict[str, Any]:
    if run is None:
        return {}
    git = {"mlflow.source.git.commit": run.commit, "git.dirty": show(run.is_dirty)} if run.commit else {}
    return git | {"hardware": run.hardware} | flatten(run.versions, "version.")


def _feasibility_tags(missed: list[str]) -> dict[str, str]:
    return {"feasible": show(not missed), "broken": "; ".join(missed)}


def _state_tags(trial: StoredTrial) -> dict[str, Any]:
    status = trial.status
    tags = {"state": status.state, "error": status.error or ""}
    if status.state is TrialState.COMPLETED and not is_repeat(
        trial.definition.point, trial.definition.objective
    ):
        # Also without requirements, so that one which was removed leaves no stale tag.
        tags |= _feasibility_tags(broken(trial.definition.objective, status.metrics))
    if status.sample_rows or status.pruned:
        tags["sample_rows"] = str(status.sample_rows)
    return tags | flatten(status.pruned.to_json() if status.pruned else {}, "pruned.")


def _final_report(trial: StoredTrial) -> Report:
    status = trial.status
    metrics = {"sweep/progress": status.progress}
    if status.state is TrialState.COMPLETED and status.score is not None:
        metrics["sweep/score"] = status.score
        if trial.definition.objective.at == "best" and status.score_step is not None:
            metrics["sweep/score_step"] = status.score_step
    # The same each time it is written, so that MLflow keeps one; later when it is scored again.
    stamp = (status.spans[-1][2] if status.spans else 0) + trial.number / 1000
    return Report(0, None, metrics, time=stamp)


@dataclass
class _Child:
    run_id: str
    edition: int
    version: str = ""
    """Which state of the trial the run shows."""
    means: str = ""
    """Likewise for the means of its setting."""
    attempt: int = 0
    offset: int = 0
    steps: dict[str, int] | None = None
    """The last step that is written of each metric, which a resumed trial must not repeat."""


def is_server(uri: str | None) -> bool:
    """A server chooses where files go. Beside a bare database they stay in the sweep folder."""
    return bool(uri and uri.startswith(("http", "databricks")))


def open_experiment(client: MlflowClient, name: str, artifacts: str | None = None) -> str:
    """The id of the experiment, which is made or restored if need be."""
    if (experiment := client.get_experiment_by_name(name)) is None:
        return client.create_experiment(
            name, artifacts, {"mlflow.experimentKind": "custom_model_development"}
        )
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    return str(experiment.experiment_id)


class MlflowWriter:
    def __init__(self, folder: SweepFolder, uri: str | None, redact: Redactor, uploads: Uploads) -> None:
        manifest = folder.read_manifest()
        assert manifest
        self._folder, self._redact, self._uploads = folder, redact, uploads
        client = MlflowClient(uri, uri) if uri else local_client(folder.tracking_uri, folder.mlflow_database)
        self._client = client
        artifacts = None if is_server(uri) else (folder.mlflow / "artifacts").as_uri()
        self._experiment = open_experiment(client, manifest.settings.experiment, artifacts)
        notes = {"mlflow.note.content": "\n\n".join(manifest.notes)[:_MAX_VALUE]} if manifest.notes else {}
        self._tags = {"sweep.uid": manifest.uid, **notes}
        self._children: dict[str, _Child] = {}
        self._provenance = manifest.runs
        self._saved_ids: dict[str, Any] | None = None
        parent = None
        for run in self._runs(f"tags.`sweep.uid` = '{manifest.uid}'" if uri else ""):
            tags = run.data.tags
            if "sweep.trial" in tags:
                child = _Child(
                    run.info.run_id,
                    int(tags["sweep.edition"]),
                    tags.get("sweep.version", ""),
                    tags.get("sweep.means", ""),
                )
                self._children[tags["sweep.trial"]] = child
            elif "sweep.parent" in tags:
                parent = run
        name = manifest.name if manifest.profile is None else f"{manifest.name} ({manifest.profile})"
        parent = parent or client.create_run(
            self._experiment, tags={"sweep.parent": "true", **self._tags}, run_name=name
        )
        self._parent = parent.info.run_id
        client.update_run(self._parent, "RUNNING")
        # Tags, since params cannot change and a sweep can.
        self._log(
            self._parent, tags={"objective": str(manifest.objective), "mlflow.note.content": "", **self._tags}
        )
        self._log(self._parent, tags=_provenance_tags(manifest.runs[-1] if manifest.runs else None))
        self._upload_text(redact(json.dumps(manifest.settings.to_json(), indent=1)), "settings.json")

    def _upload_text(self, text: str, name: str) -> None:
        self._uploads.send(name, lambda: self._client.log_text(self._parent, text, name))

    def _runs(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self._experiment], condition, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def write(self, trial: StoredTrial, is_closing: bool) -> None:
        """A paused trial's files wait for its end, or for that of the run."""
        definition, status = trial.definition, trial.status
        child = self._children.get(definition.id)
        if child and child.edition != definition.edition:
            self._client.set_terminated(child.run_id, "KILLED")
            self._client.delete_run(child.run_id)
            del self._children[definition.id]
            child = None
        is_settled = status.is_final or is_closing
        version = f"{trial.number}.{status.attempts}.{status.state}{'' if is_settled else '.open'}"
        if not status.attempts or (
            child and child.version == version and status.state is not TrialState.RUNNING
        ):
            return
        child = child or self._create(trial)
        points, offset = self._new_points(child, trial)
        params = {} if child.version else _shown_params(definition)
        tags = _state_tags(trial) | _provenance_tags(run_at(self._provenance, status))
        self._log(child.run_id, points, params, {} if child.version == version else tags)
        child.offset = offset
        if child.version == version:
            return
        if is_settled:
            self._copy_own_runs(child, self._folder.trial(definition.id))
            self._client.set_terminated(child.run_id, *trial_status(status))
            self._uploads.send(definition.id, lambda: self._upload(definition.id, child.run_id, version))
        elif not child.version:
            self._client.set_tag(child.run_id, "sweep.version", version)
        elif not child.version.endswith(".open"):
            self._client.update_run(child.run_id, "RUNNING")
        child.version = version

    def _create(self, trial: StoredTrial) -> _Child:
        definition = trial.definition
        tags = {
            "mlflow.parentRunId": self._parent,
            "sweep.trial": definition.id,
            "sweep.edition": str(definition.edition),
            **self._tags,
        }
        began = int(trial.status.spans[0][1] * 1000) if trial.status.spans else None
        run = self._client.create_run(
            self._experiment, began, tags, self._redact(point_name(definition.point))[:MAX_NAME]
        )
        self._children[definition.id] = _Child(run.info.run_id, definition.edition, steps={})
        return self._children[definition.id]

    def _new_points(self, child: _Child, trial: StoredTrial) -> tuple[list[Metric], int]:
        client, status = self._client, trial.status
        if child.steps is None:
            child.steps = {
                name: max(point.step for point in client.get_metric_history(child.run_id, name))
                for name in client.get_run(child.run_id).data.metrics
            }
        if child.attempt != status.attempts:  # its reports were cut back to its checkpoint
            child.attempt, child.offset = status.attempts, 0
        reports, offset = self._folder.trial(trial.definition.id).read_reports(child.offset)
        if status.is_final:
            reports.append(_final_report(trial))
        points = []
        for report in reports:
            for name, value in zip(map(mlflow_name, report.metrics), report.metrics.values(), strict=True):
                if report.step > child.steps.get(name, -1) or name.startswith("sweep/"):
                    child.steps[name] = report.step
                    points.append(Metric(name, value, int(report.time * 1000), report.step))
        return points, offset

    def _upload(self, trial_id: str, run_id: str, version: str) -> None:
        """The tag comes last: a later run writes each trial again that lacks it."""
        folder = self._folder.trial(trial_id)
        with tempfile.TemporaryDirectory() as copies:
            redact = trial_redactor(folder, self._redact.values)
            stage_artifacts(folder, read_own_runs(folder).artifacts, Path(copies), redact)
            self._client.log_artifacts(run_id, copies)
        self._client.set_tag(run_id, "sweep.version", version)

    def _copy_own_runs(self, child: _Child, folder: TrialFolder) -> None:
        """A name that the run has already stays as it is."""
        if (own := read_own_runs(folder)) == OwnRuns():
            return
        known = self._client.get_run(child.run_id).data
        self._log(
            child.run_id,
            [point for name, points in own.metrics.items() if name not in known.metrics for point in points],
            {name: value for name, value in own.params.items() if name not in known.params},
            {name: value for name, value in own.tags.items() if name not in known.tags},
            trial_redactor(folder, self._redact.values),
        )

    def flush(self) -> None:
        runs = {trial_id: child.run_id for trial_id, child in self._children.items()}
        ids = {
            "home": str(self._folder.path),
            "experiment": self._experiment,
            "parent": self._parent,
            "trials": runs,
        }
        if ids != self._saved_ids:
            write_json(self._folder.mlflow_runs, ids, is_disposable=True)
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
            front = " ".join(trial.id for trial in results.pareto_front)
            tags |= {"best.pareto_front": front} if front else {}
            score = best.score if best.mean is None else best.mean
            is_new = known.metrics.get("sweep/best_score") != score
            point = Metric("sweep/best_score", score, int(time.time() * 1000), 0)
            self._log(self._parent, tags=tags, points=[point] * is_new)
        self._write_settings(results)
        self._client.set_terminated(self._parent, parent_status(results))
        from ..own.dashboards import report

        self._upload_text(report.render_report(results), "report.html")
        self._uploads.send_waiting()
        # A server may let us log runs, and not edit the experiment.
        with contextlib.suppress(MlflowException):
            store_views(self._client, self._experiment, results)

    def _write_settings(self, results: Results) -> None:
        """Gives each repeat's run its setting's mean, and the place that orders MLflow's table."""
        for place, setting in enumerate(settings_in(results), 1):
            if not is_repeat(setting.trials[0].point, results.objective):
                continue
            means = {
                "sweep/place": place,
                "sweep/repeats": len(setting.completed),
                "sweep/mean": setting.score,
            }
            tags = {
                "setting": point_name(setting.point),
                "dropped": show(bool(setting.trials[0].details.dropped)),
            }
            tags["sweep.means"] = stable_hash([means, tags, setting.broken])
            now = int(time.time() * 1000)
            points = [Metric(name, value, now, 0) for name, value in means.items() if value is not None]
            for trial in setting.trials:
                if (child := self._children.get(trial.id)) and child.means != tags["sweep.means"]:
                    feasibility = _feasibility_tags(setting.broken) if trial in setting.completed else {}
                    self._log(child.run_id, points, tags=tags | feasibility)

    def _log(
        self,
        run_id: str,
        points: Sequence[Metric] = (),
        params: Mapping[str, Any] = {},
        tags: Mapping[str, Any] = {},
        redact: Redactor | None = None,
    ) -> None:
        if points or params or tags:
            self._client.log_batch(
                run_id,
                points,
                [Param(*pair) for pair in _texts(params, redact or self._redact)],
                [RunTag(*pair) for pair in _texts(tags, redact or self._redact)],
            )
