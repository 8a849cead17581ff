"""The results of a sweep, read from its folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search_spaces.dotted import flatten
from search_spaces.identity import point_name
from search_spaces.identity import show as show
from search_spaces.layouts import Layout, shown_params

from ..core.errors import InputError, Problem, suggest
from ..core.errors import counted as counted
from ..core.objective import Objective
from ..core.outlook import could_still_win
from ..core.ranking import rank as rank
from ..core.ranking import setting_of as setting_of
from ..core.ranking import winner
from ..core.redaction import anonymous, redacted
from ..core.state import Status
from ..core.state import TrialState as TrialState
from ..store.folder import DamagedManifest, Manifest, SweepFolder, read_json
from ..store.trial_folder import TrialFolder

if TYPE_CHECKING:
    import pandas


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

    @classmethod
    def _of(
        cls,
        folder: SweepFolder,
        listed: dict[str, Any],
        status: Status,
        run_id: str | None = None,
        waiting_for: str | None = None,
        edition: int = 1,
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
    _manifest: Manifest | None = None
    could_still_win: list[TrialResult] = field(default_factory=list)
    """The pruned trials that might have beaten the best, the likeliest first. `Sweep.finish` runs them."""
    _damage: Problem | None = None
    _source: Any = None
    """The sweep as a Python program gave it, which has the secrets that the folder does not."""

    @classmethod
    def load(cls, dir: str | os.PathLike[str]) -> "Results":
        """Reads a sweep folder, also while its sweep runs."""
        from ..store.journal import Journal
        from ..store.mending import lost_trials

        folder = SweepFolder(dir)
        manifest = folder.read_manifest()
        if manifest is None and folder.is_ours() and any(folder.trials.glob("*")):
            raise DamagedManifest(folder)
        if manifest is None:
            places = (folder.shown, folder.shown.parent, Path("runs"))
            nearby = sorted({str(found.parent) for place in places for found in place.glob("*/sweep.json")})
            fix = suggest(str(dir), nearby) if nearby else "Give the folder that `sweep run` wrote."
            raise InputError(Problem(f"{dir} is not a sweep folder", fix))
        is_live = folder.is_locked()
        journal, ids = Journal(folder.journal), [listed["id"] for listed in manifest.trials]
        stored = {
            key: one for key, one in journal.trials.items() if one.definition.objective == manifest.objective
        }
        damage = None
        if journal.is_damaged or (not is_live and lost_trials(folder, ids, stored)):
            cause = f"{folder.journal} is damaged or unfinished, so trials may be missing from the ranking"
            damage = Problem(cause, "Run the sweep again, which repeats only those.")
        runs = read_json(folder.mlflow_runs).get("trials", {})
        waiting = read_json(folder.activity).get("waiting", {}) if is_live else {}
        objective, trials = Objective(**manifest.objective), []
        for listed in redacted(manifest.trials) if manifest.format == 1 else manifest.trials:
            own = stored.get(listed["id"])
            status = own.status if own else Status()
            if status.state is TrialState.RUNNING and not is_live:
                status.suspend()
            if objective.at == "best" and status.score is not None and status.score_step is None:  # format 1
                status.score_step = _step_of(status.score, folder.trial(listed["id"]), objective)
            ranks = str(Layout(**status.layout or listed["layout"]).ranks)
            reason = waiting.get(ranks) if status.state in (TrialState.PENDING, TrialState.PAUSED) else None
            edition = own.definition.edition if own else 1
            trials.append(TrialResult._of(folder, listed, status, runs.get(listed["id"]), reason, edition))
        ranked, by_id = rank(trials, objective), {trial.id: trial for trial in trials}
        statuses = {trial.id: stored[trial.id].status for trial in ranked if trial.id in stored}
        best = winner(ranked, objective)
        doubts = could_still_win(statuses, statuses[best.id] if best else None, objective)
        tracking = manifest.settings.get("storage", {}).get("tracking")
        return cls(
            manifest.name,
            manifest.profile,
            objective,
            ranked,
            manifest.to_sample,
            [*manifest.notes, str(damage)] if damage else manifest.notes,
            folder.shown,
            anonymous(tracking) if tracking else folder.tracking_uri,
            manifest,
            [by_id[trial_id] for trial_id in doubts],
            damage,
        )

    @property
    def best(self) -> TrialResult | None:
        """The completed trial with the best score. Among replicates, the best of the best setting."""
        return self.trials[0] if self.trials and self.trials[0].state == TrialState.COMPLETED else None

    def _find(self, wanted: str) -> TrialResult:
        """The trial with this name, or whose id starts so."""
        matches = [trial for trial in self.trials if trial.id.startswith(wanted) or trial.name == wanted]
        if len(matches) == 1:
            return matches[0]
        if matches:
            fix = f"Give more of the id: {', '.join(trial.id for trial in matches[:5])}."
            raise InputError(Problem(f"{len(matches)} trials start with `{wanted}`", fix))
        fix = suggest(wanted, [trial.id for trial in self.trials[:20]])
        raise InputError(Problem(f"{self.dir} has no trial `{wanted}`", fix))

    def to_json(self) -> dict[str, Any]:
        """What `sweep results --json` prints."""
        return {
            "name": self.name,
            "profile": self.profile,
            "objective": vars(self.objective),
            "best": self.best.id if self.best else None,
            "could_still_win": [trial.id for trial in self.could_still_win],
            "tracking_uri": self.tracking_uri,
            "notes": self.notes,
            "trials": [
                {key: value for key, value in vars(trial).items() if not key.startswith("_")}
                | {"name": trial.name, "dir": str(trial.dir)}
                for trial in self.trials
            ],
        }

    def to_pandas(self) -> "pandas.DataFrame":
        """A row a trial. A parameter or metric whose name is taken gets `params.` or `metrics.` before it."""
        import pandas

        return pandas.DataFrame(self._rows())

    def _rows(self) -> list[dict[str, Any]]:
        leading = ("id", "state", "score", "progress")
        trailing = ("seconds", "error", "mlflow_run_id", *["score_step"] * (self.objective.at == "best"))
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
        return f"<Results of {self.name}: {counted(len(self.trials), 'trial')}, best {self.best}>"


def _step_of(score: float, folder: TrialFolder, objective: Objective) -> int | None:
    reports, _ = folder.read_reports(containing=objective.metric)
    return next((one.step for one in reports if one.metrics.get(objective.metric) == score), None)
