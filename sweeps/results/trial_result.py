"""One trial in the results of a sweep."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from search_spaces.identity import point_name
from search_spaces.layouts import Layout, shown_params

from ..core.objective import Objective
from ..core.requirements import broken
from ..core.state import Status, TrialState
from ..store.folder import SweepFolder
from ..store.trial_folder import TrialFolder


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
    """Final only when the trial is completed."""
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

    @classmethod
    def _of(
        cls,
        folder: SweepFolder,
        listed: dict[str, Any],
        status: Status,
        objective: Objective,
        sweep: str,
        run_id: str | None = None,
        waiting_for: str | None = None,
        edition: int = 1,
        is_added: bool = False,
    ) -> "TrialResult":
        return cls(
            listed["id"],
            shown_params(listed["params"], listed["point"]),
            listed["point"],
            status.layout or listed["layout"],
            status.state.value,
            status.score,
            status.progress,
            dict(status.metrics),
            status.error,
            status.seconds,
            folder.trial(listed["id"]).path,
            run_id,
            status.pruned.to_json() if status.pruned else None,
            waiting_for,
            status.score_step,
            status.rungs,
            status.pace,
            status.spans,
            edition,
            broken(objective, status.metrics) if status.state is TrialState.COMPLETED else [],
            sweep=sweep,
            is_added=is_added,
        )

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
        is_partial = self.progress and self.state != TrialState.COMPLETED
        return f"{self.state} at {self.progress:.0%}" if is_partial else self.state

    def log(self, rank: int = 0) -> Path:
        """The file with what that rank printed."""
        return TrialFolder(self.dir).log(rank)

    def __str__(self) -> str:
        score = "" if self.score is None else f", score {self.score:.4g}"
        error = f": {self.error.splitlines()[0]}" if self.error else ""
        breaks = f", but breaks {' and '.join(self.broken)}" if self.broken else ""
        return f"{self.id} {self.name}: {self.outcome}{score}{error}{breaks}"
