"""One trial in the results of a sweep."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..core.evaluations import SAMPLE
from ..core.scoring.curve import Report
from ..core.scoring.objective import Objective
from ..core.scoring.requirements import broken
from ..core.secrets.redaction import redacted
from ..core.state import Status, TrialState
from ..own.search_spaces import Layout, point_name, shown_params
from ..store.folder import Manifest, SweepFolder
from ..store.trial_folder import TrialFolder

CheckpointPlace = tuple[str | None, str, int]
"""`storage.checkpoints`, the sweep's uid, and the step."""


@dataclass(frozen=True)
class TrialResult:
    """One trial as it stands."""

    id: str
    params: dict[str, Any]
    point: dict[str, Any]
    """The searched values alone."""
    layout: dict[str, Any]
    state: str
    """`pending`, `running`, `paused`, `completed`, `pruned`, `diverged` or `failed`."""
    score: float | None
    """Final only when the trial is completed. Until then it may be on a sample: see `sample_rows`."""
    progress: float
    """The share of its own schedule that it has run."""
    metrics: dict[str, float]
    """The latest value of each metric at the step that gave the score."""
    error: str | None
    seconds: float
    dir: Path
    mlflow_run_id: str | None = None
    pruned: dict[str, Any] | None = None
    """The `rung` that stopped it, in percent; its `value` there; and the `cut` that it missed, if known."""
    waiting_for: str | None = None
    """What keeps it from running, while its sweep runs."""
    score_step: int | None = None
    """The step that gave the score. Under `at: best` it may be well before the last."""
    _rungs: dict[int, float] = field(default_factory=dict, repr=False)
    _pace: float | None = field(default=None, repr=False)
    _spans: list[list[float]] = field(default_factory=list, repr=False)
    _edition: int = field(default=1, repr=False)
    broken: list[str] = field(default_factory=list)
    """The requirements that keep a completed trial from winning, each with the values that break it."""
    is_on_front: bool = False
    """Under `objective.also`: no other trial is as good in every objective, and better in one."""
    sweep: str = ""
    """The name of its sweep."""
    is_added: bool = False
    """It was asked for with `sweep add`."""
    number: int | None = None
    """Counts the trials from 0, in the order in which they were first given a gang."""
    start_time: datetime | None = None
    early_stop_step: int | None = None
    """The step at which a completed trial ended by itself, if that was before its last."""
    _checkpoint: CheckpointPlace | None = field(default=None, repr=False)
    chance_of_winning: float | None = None
    """Of a trial that the pruner stopped: how likely it is to beat the best, if it is run to its end."""
    seconds_to_finish: float | None = None
    """Of a pruned trial: how long that would take at its pace, from its checkpoint if that was kept."""
    sample_rows: int = 0
    """The size of the sample of dev rows that `score` and `pruned` are on, or 0 for the whole set."""
    _rung_rows: int = field(default=0, repr=False)
    """The same for `_rungs`, which stay on the sample when the trial has completed."""
    _compared_score: float | None = field(default=None, repr=False)
    """Its latest score on the rows of its rungs."""

    @classmethod
    def _of(
        cls, folder: SweepFolder, manifest: Manifest, listed: dict[str, Any], status: Status, **more: Any
    ) -> "TrialResult":
        """`more` are the fields that neither the manifest's listing nor the status has."""
        objective, saved = Objective.from_json(manifest.objective), status.checkpoint
        storage = manifest.source.get("checkpoints")
        stopped_early = status.stopped_early if status.state is TrialState.COMPLETED else None
        return cls(
            listed["id"],
            shown_params(listed["params"], listed["point"]),
            listed["point"],
            status.layout or listed["layout"],
            status.state.value,
            status.score,
            stopped_early or status.progress,
            dict(status.metrics),
            redacted(status.error),  # an earlier release may have hidden less
            status.seconds,
            folder.trial(listed["id"]).path,
            pruned=status.pruned.to_json() if status.pruned else None,
            score_step=status.score_step,
            early_stop_step=status.step if stopped_early else None,
            _rungs=status.rungs,
            _pace=status.pace,
            _spans=status.spans,
            broken=broken(objective, status.metrics) if status.state is TrialState.COMPLETED else [],
            sweep=manifest.name,
            start_time=datetime.fromtimestamp(status.spans[0][1], UTC) if status.spans else None,
            _checkpoint=(storage, manifest.uid, saved.step) if saved else None,
            seconds_to_finish=_seconds_to_finish(folder, manifest, listed["id"], status),
            sample_rows=status.score_rows,
            _rung_rows=status.sample_rows,
            _compared_score=status.compared_score,
            **more,
        )

    @property
    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """Each metric's values with their steps. Those on a sample of dev rows are under `sample/NAME`."""
        curves: dict[str, list[tuple[int, float]]] = {}
        for report in self._reports():
            for name, value in report.metrics.items():
                curves.setdefault(name, []).append((report.step, value))
        return curves

    def _reports(self) -> list[Report]:
        """Read from its folder, less the values on any other sample than that of its rungs."""
        if self.state == TrialState.PENDING:  # the file is of results that were set aside
            return []
        reports, _ = TrialFolder(self.dir).read_reports()
        for place, one in enumerate(reports if self._rung_rows else ()):
            if one.sample and one.sample.rows != self._rung_rows:
                whole = {name: value for name, value in one.metrics.items() if not name.startswith(SAMPLE)}
                reports[place] = replace(one, metrics=whole)
        return reports

    @property
    def checkpoint(self) -> Path | str | None:
        """The folder of its last checkpoint, or the URI in an object store. None unless that was kept."""
        from ..store.checkpoints import checkpoint_key, open_store

        if self._checkpoint is None:
            return None
        storage, uid, step = self._checkpoint
        store, key = open_store(storage, self.dir.parent, uid), checkpoint_key(self.id, step)
        if not store.has(self.id, step):
            return None
        return store.local(key) or f"{str(storage).partition('?')[0].rstrip('/')}/{uid}/{key}"

    def _to_json(self) -> dict[str, Any]:
        public = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        started = self.start_time and self.start_time.isoformat()
        return public | {"name": self.name, "dir": str(self.dir), "start_time": started}

    @property
    def _ranks(self) -> int:
        return Layout(**self.layout).ranks

    @property
    def name(self) -> str:
        return point_name(self.point)

    @property
    def is_finished(self) -> bool:
        return TrialState(self.state).is_final

    @property
    def outcome(self) -> str:
        """The state in words, such as `pruned at 20%`."""
        if self.early_stop_step:
            return f"{self.state} early, at step {self.early_stop_step}"
        is_partial = self.progress and self.state != TrialState.COMPLETED
        return f"{self.state} at {self.progress:.0%}" if is_partial else self.state

    def log(self, rank: int = 0) -> Path:
        """The file with what that rank printed."""
        return TrialFolder(self.dir).log(rank)

    def __str__(self) -> str:
        score = "" if self.score is None else f", score {self.score:.4g}{on_sample(self.sample_rows)}"
        error = f": {self.error.splitlines()[0]}" if self.error else ""
        breaks = f", but breaks {' and '.join(self.broken)}" if self.broken else ""
        return f"{self.id} {self.name}: {self.outcome}{score}{error}{breaks}"


def on_sample(rows: int) -> str:
    """The words that follow a score on a sample of so many rows. For the whole dev set, none."""
    return f" on a sample of {rows} dev rows" if rows else ""


def _seconds_to_finish(folder: SweepFolder, manifest: Manifest, trial: str, status: Status) -> float | None:
    if status.state is not TrialState.PRUNED or status.pace is None:
        return None
    saved = status.checkpoint.step if status.checkpoint else 0
    is_kept = saved and status.step and _has_checkpoint(folder, manifest, trial, saved)
    return status.pace * (1 - status.progress * saved / status.step) if is_kept else status.pace


def _has_checkpoint(folder: SweepFolder, manifest: Manifest, trial: str, step: int) -> bool:
    """A store outside the folder may be out of reach, so it is taken to have none."""
    from ..store.checkpoints import FolderStore

    return not manifest.source.get("checkpoints") and FolderStore(folder.trials).has(trial, step)
