"""The results of a sweep, read from its folder."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search_spaces.dotted import flatten
from search_spaces.identity import point_name
from search_spaces.identity import show as show

from .curve import Objective
from .errors import InputError, Problem, suggest
from .folder import SweepFolder, TrialFolder

if TYPE_CHECKING:
    import pandas

    from .study.record import Status

STATES = ("completed", "running", "paused", "pruned", "pending", "diverged", "failed")
"""In the order of the ranking."""


def shown_params(params: dict[str, Any], point: dict[str, Any]) -> dict[str, Any]:
    """A trial's parameters, together with the parts of its layout that were searched."""
    return params | {name: value for name, value in point.items() if name.startswith("parallel.")}


@dataclass(frozen=True)
class TrialResult:
    """One trial as it stands."""

    id: str
    params: dict[str, Any]
    point: dict[str, Any]
    """The searched values alone."""
    layout: dict[str, int]
    state: str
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

    @classmethod
    def _of(
        cls, folder: SweepFolder, listed: dict[str, Any], status: "Status", run_id: str | None = None
    ) -> "TrialResult":
        return cls(
            listed["id"],
            shown_params(listed["params"], listed["point"]),
            listed["point"],
            listed["layout"],
            status.state,
            status.score,
            status.progress,
            dict(status.metrics),
            status.error,
            status.seconds,
            folder.trial(listed["id"]).path,
            run_id,
        )

    @property
    def name(self) -> str:
        return point_name(self.point)

    @property
    def is_finished(self) -> bool:
        return self.state not in ("pending", "running", "paused")

    @property
    def outcome(self) -> str:
        """The state in words, such as `pruned at 20%`."""
        is_partial = self.progress and self.state != "completed"
        return f"{self.state} at {self.progress:.0%}" if is_partial else self.state

    def log(self, rank: int = 0) -> Path:
        """The file with what that rank printed."""
        return TrialFolder(self.dir).log(rank)

    def __str__(self) -> str:
        score = "" if self.score is None else f", score {self.score:.4g}"
        error = f": {self.error.splitlines()[0]}" if self.error else ""
        return f"{self.id} {self.name}: {self.outcome}{score}{error}"


@dataclass(frozen=True, repr=False)
class Results:
    """The trials of a sweep, best first."""

    name: str
    profile: str | None
    objective: Objective
    trials: list[TrialResult]
    to_sample: int
    """How many more trials the sampler is to choose."""
    notes: list[str]
    dir: Path
    tracking_uri: str

    @classmethod
    def load(cls, dir: str | os.PathLike[str]) -> "Results":
        """Reads a sweep folder, also while its sweep runs."""
        from .study.record import Record, Status

        folder = SweepFolder(dir)
        manifest = folder.read_manifest()
        if manifest is None:
            places = (folder.shown, folder.shown.parent, Path("runs"))
            nearby = sorted({str(found.parent) for place in places for found in place.glob("*/sweep.json")})
            fix = suggest(str(dir), nearby) if nearby else "Give the folder that `sweep run` wrote."
            raise InputError(Problem(f"{dir} is not a sweep folder", fix))
        is_live = folder.is_locked()
        stored = Record(folder.journal).trials
        runs = json.loads(folder.mlflow_runs.read_bytes()) if folder.mlflow_runs.exists() else {}
        trials = []
        for listed in manifest.trials:
            status = stored[listed["id"]].status if listed["id"] in stored else Status()
            if status.state == "running" and not is_live:
                status.suspend()
            trials.append(TrialResult._of(folder, listed, status, runs.get(listed["id"])))
        objective = Objective(**manifest.objective)
        trials.sort(key=lambda trial: _standing(trial, objective))
        return cls(
            manifest.name,
            manifest.profile,
            objective,
            trials,
            manifest.to_sample,
            manifest.notes,
            folder.shown,
            folder.tracking_uri,
        )

    @property
    def best(self) -> TrialResult | None:
        """The completed trial with the best score."""
        return self.trials[0] if self.trials and self.trials[0].state == "completed" else None

    def to_json(self) -> dict[str, Any]:
        """What `sweep results --json` prints."""
        return {
            "name": self.name,
            "profile": self.profile,
            "objective": vars(self.objective),
            "best": self.best.id if self.best else None,
            "tracking_uri": self.tracking_uri,
            "notes": self.notes,
            "trials": [vars(trial) | {"name": trial.name, "dir": str(trial.dir)} for trial in self.trials],
        }

    def to_pandas(self) -> "pandas.DataFrame":
        """A row a trial. A parameter or metric whose name is taken gets `params.` or `metrics.` before it."""
        import pandas

        return pandas.DataFrame(self._rows())

    def _rows(self) -> list[dict[str, Any]]:
        leading = ("id", "state", "score", "progress")
        trailing = ("seconds", "error", "mlflow_run_id")
        taken = {*leading, *trailing}
        params = {name for trial in self.trials for name in flatten(trial.params)}
        return [
            {name: getattr(trial, name) for name in leading}
            | {f"params.{k}" if k in taken else k: v for k, v in flatten(trial.params).items()}
            | {f"metrics.{k}" if k in taken or k in params else k: v for k, v in trial.metrics.items()}
            | {name: getattr(trial, name) for name in trailing}
            for trial in self.trials
        ]

    def __repr__(self) -> str:
        return f"<Results of {self.name}: {len(self.trials)} trials, best {self.best}>"


def _standing(trial: TrialResult, objective: Objective) -> tuple[int, float, float]:
    """Scores at different points of a schedule do not compare, so progress comes first."""
    cost = float("inf") if trial.score is None else objective.cost(trial.score)
    return STATES.index(trial.state), -round(trial.progress, 1), cost
