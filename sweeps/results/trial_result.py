"""One trial in the results of a sweep."""

import copy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..core.evaluations import SAMPLE
from ..core.scoring.curve import Report
from ..core.scoring.objective import broken
from ..core.scoring.repeats import Dropped, is_repeat
from ..core.secrets.redaction import redacted
from ..core.state import Status, TrialState
from ..own.search_spaces import Layout, point_name, shown_params
from ..store.checkpoints import FolderStore, checkpoint_key, open_store
from ..store.folder import SweepFolder
from ..store.manifest import Manifest
from ..store.trial_folder import TrialFolder


@dataclass(frozen=True)
class TrialDetails:
    """What sweep's own dashboards and commands read of a trial. None of it is promised to users."""

    status: Status = field(default_factory=Status)
    ranks: int = 1
    edition: int = 1
    """Goes up each time that the trial is run anew."""
    checkpoint: tuple[str | None, str, int] | None = None
    """`storage.checkpoints`, the sweep's uid, and the step."""
    dropped: Dropped | None = None
    """Why its setting gets no further repeats, if it gets none."""

    @property
    def rung_rows(self) -> int:
        """The size of the sample that its rungs are on, also once it has completed. 0 is the whole set."""
        return self.status.sample_rows


@dataclass(frozen=True)
class TrialResult:
    """One trial of a sweep as it stands: its settings, its state, its score and its files."""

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
    broken: list[str] = field(default_factory=list)
    """The requirements that keep a completed trial from winning. Of repeats, those that their means break."""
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
    chance_of_winning: float | None = None
    """Of a trial that the pruner stopped: how likely it is to beat the best, if it is run to its end."""
    seconds_to_finish: float | None = None
    """Of a pruned trial: how long that would take at its pace, from its checkpoint if that was kept."""
    sample_rows: int = 0
    """The size of the sample of dev rows that `score` and `pruned` are on, or 0 for the whole set."""
    mean: float | None = None
    """Where it is one of several repeats: the mean score of those that have completed."""
    details: TrialDetails = field(default_factory=TrialDetails, repr=False)

    @property
    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """Each metric's values with their steps. Those on a sample of dev rows are under `sample/NAME`."""
        curves: dict[str, list[tuple[int, float]]] = {}
        for report in reports_of(self):
            for name, value in report.metrics.items():
                curves.setdefault(name, []).append((report.step, value))
        return curves

    @property
    def checkpoint(self) -> Path | str | None:
        """The folder of its last checkpoint, or the URI in an object store. None unless that was kept."""
        if self.details.checkpoint is None:
            return None
        storage, uid, step = self.details.checkpoint
        store, key = open_store(storage, self.dir.parent, uid), checkpoint_key(self.id, step)
        if not store.has(self.id, step):
            return None
        return store.local(key) or f"{str(storage).partition('?')[0].rstrip('/')}/{uid}/{key}"

    @property
    def name(self) -> str:
        return point_name(self.point)

    @property
    def is_finished(self) -> bool:
        return TrialState(self.state).is_final

    @property
    def outcome(self) -> str:
        """The state in words, such as `pruned at 20%`."""
        if was_never_run(self):
            return "dropped"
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


def can_win(trial: TrialResult) -> bool:
    return trial.state == TrialState.COMPLETED and not trial.broken


def was_never_run(trial: TrialResult) -> bool:
    """Whether it is pruned only in that the race has dropped its setting."""
    return trial.state == TrialState.PRUNED and not trial.details.status.is_final


def trial_result(
    folder: SweepFolder,
    manifest: Manifest,
    listed: dict[str, Any],
    status: Status,
    edition: int = 1,
    **more: Any,
) -> TrialResult:
    """Makes a result of the manifest's listing and the status. `more` are the fields that neither has."""
    layout, saved = status.layout or listed["layout"], status.checkpoint
    is_judged_alone = status.state is TrialState.COMPLETED and not is_repeat(
        listed["point"], manifest.objective
    )
    stopped_early = status.stopped_early if status.state is TrialState.COMPLETED else None
    return TrialResult(
        listed["id"],
        shown_params(listed["params"], listed["point"]),
        listed["point"],
        layout,
        status.state.value,
        status.score,
        stopped_early or status.progress,
        dict(status.metrics),
        redacted(status.error),
        status.seconds,
        folder.trial(listed["id"]).path,
        pruned=status.pruned.to_json() if status.pruned else None,
        score_step=status.score_step,
        early_stop_step=status.step if stopped_early else None,
        broken=broken(manifest.objective, status.metrics) if is_judged_alone else [],
        sweep=manifest.name,
        start_time=datetime.fromtimestamp(status.spans[0][1], UTC) if status.spans else None,
        seconds_to_finish=_seconds_to_finish(folder, manifest, listed["id"], status),
        sample_rows=status.score_rows,
        details=TrialDetails(
            copy.copy(status),  # the driver goes on changing its own
            Layout(**layout).ranks,
            edition,
            (manifest.source.checkpoints, manifest.uid, saved.step) if saved else None,
        ),
        **more,
    )


def trial_json(trial: TrialResult) -> dict[str, Any]:
    """A trial as `sweep results --json` prints it."""
    fields = {name: value for name, value in vars(trial).items() if name != "details"}
    started = trial.start_time and trial.start_time.isoformat()
    return fields | {"name": trial.name, "dir": str(trial.dir), "start_time": started}


def reports_of(trial: TrialResult) -> list[Report]:
    """Reads a trial's reports from its folder, less the values on any other sample than that of its rungs."""
    if trial.state == TrialState.PENDING:  # the file is of results that were set aside
        return []
    reports, rows = TrialFolder(trial.dir).read_reports()[0], trial.details.rung_rows
    for place, one in enumerate(reports if rows else ()):
        if one.sample and one.sample.rows != rows:
            whole = {name: value for name, value in one.metrics.items() if not name.startswith(SAMPLE)}
            reports[place] = replace(one, metrics=whole)
    return reports


def on_sample(rows: int) -> str:
    """The words that follow a score on a sample of so many rows. For the whole dev set, none."""
    return f" on a sample of {rows} dev rows" if rows else ""


def _seconds_to_finish(folder: SweepFolder, manifest: Manifest, trial: str, status: Status) -> float | None:
    if status.state is not TrialState.PRUNED or status.pace is None:
        return None
    saved = status.checkpoint.step if status.checkpoint else 0
    # A store outside the folder may be out of reach, so it is taken to have none.
    may_be_kept = saved and status.step and not manifest.source.checkpoints
    is_kept = may_be_kept and FolderStore(folder.trials).has(trial, saved)
    return status.pace * (1 - status.progress * saved / status.step) if is_kept else status.pace
