"""The results of a sweep, read from its folder."""

import dataclasses
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search_spaces.dotted import flatten
from search_spaces.identity import show as show
from search_spaces.layouts import Layout

from ..core.errors import InputError, Problem, suggest
from ..core.errors import counted as counted
from ..core.objective import Objective
from ..core.outlook import could_still_win
from ..core.ranking import can_win, pareto_front, tied, winner
from ..core.ranking import rank as rank
from ..core.ranking import setting_of as setting_of
from ..core.redaction import anonymous, redacted
from ..core.state import Status
from ..core.state import TrialState as TrialState
from ..store.added import read_added
from ..store.folder import DamagedManifest, Manifest, SweepFolder, read_json
from ..store.trial_folder import TrialFolder
from .trial_result import TrialResult as TrialResult

if TYPE_CHECKING:
    import pandas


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
        objective, trials = Objective.from_json(manifest.objective), []
        stored = {
            key: one
            for key, one in journal.trials.items()
            if Objective.from_json(one.definition.objective).scoring == objective.scoring
        }
        damage = None
        if journal.is_damaged or (not is_live and lost_trials(folder, ids, stored)):
            cause = f"{folder.journal} is damaged or unfinished, so trials may be missing from the ranking"
            damage = Problem(cause, "Run the sweep again, which repeats only those.")
        runs = read_json(folder.mlflow_runs).get("trials", {})
        waiting = read_json(folder.activity).get("waiting", {}) if is_live else {}
        known = set(ids)  # what is stored of any other has not been checked against the code as it is now
        unread = {
            one.listing["id"]: one.listing for one in read_added(folder, manifest.added).values() if one
        }
        added = {*manifest.added.values(), *unread}
        listings = redacted(manifest.trials) if manifest.format == 1 else manifest.trials
        for listed in (*listings, *(one for key, one in unread.items() if key not in known)):
            own = stored.get(listed["id"]) if listed["id"] in known else None
            status = own.status if own else Status()
            if status.state is TrialState.RUNNING and not is_live:
                status.suspend()
            if objective.at == "best" and status.score is not None and status.score_step is None:  # format 1
                status.score_step = _step_of(status.score, folder.trial(listed["id"]), objective)
            ranks = str(Layout(**status.layout or listed["layout"]).ranks)
            reason = waiting.get(ranks) if status.state in (TrialState.PENDING, TrialState.PAUSED) else None
            edition = own.definition.edition if own else 1
            trials.append(
                TrialResult._of(
                    folder,
                    listed,
                    status,
                    objective,
                    manifest.name,
                    runs.get(listed["id"]),
                    reason,
                    edition,
                    listed["id"] in added,
                )
            )
        front = {trial.id for trial in pareto_front(trials, objective)}
        trials = [dataclasses.replace(one, is_on_front=True) if one.id in front else one for one in trials]
        ranked, by_id = rank(trials, objective), {trial.id: trial for trial in trials}
        statuses = {
            trial.id: stored[trial.id].status for trial in ranked if trial.id in stored and trial.id in known
        }
        best = winner(ranked, objective)
        doubts = could_still_win(statuses, statuses[best.id] if best else None, objective)
        tracking = manifest.settings.get("storage", {}).get("tracking")
        return cls(
            manifest.name,
            manifest.profile,
            objective,
            ranked,
            manifest.to_sample,
            [*manifest.notes, *(str(one) for one in (manifest.ended, damage) if one)],
            folder.shown,
            anonymous(tracking) if tracking else folder.tracking_uri,
            manifest,
            [by_id[trial_id] for trial_id in doubts],
            damage,
        )

    @property
    def best(self) -> TrialResult | None:
        """The best completed trial that meets the requirements. Of replicates, that of the best setting."""
        return self.trials[0] if self.trials and can_win(self.trials[0], self.objective) else None

    @property
    def nearest(self) -> TrialResult | None:
        """When no completed trial meets the requirements, the one that misses them by the least."""
        return self.trials[0] if self.trials and self.trials[0].broken else None

    @property
    def tied(self) -> list[TrialResult]:
        """The other trials with exactly the best score. Of replicates, one a setting with that mean."""
        return tied(self.trials, self.objective)

    @property
    def pareto_front(self) -> list[TrialResult]:
        """Under `objective.also`, the trials that no other beats, in the order of the ranking."""
        return [trial for trial in self.trials if trial.is_on_front]

    @property
    def _is_whole(self) -> bool:
        """Whether every trial has finished, but for those that a search which has ended never started."""
        has_ended = bool(self._manifest and self._manifest.ended)
        return all(trial.is_finished or (has_ended and not trial._spans) for trial in self.trials)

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
            "objective": self.objective.to_json(),
            "best": self.best.id if self.best else None,
            "tied": [trial.id for trial in self.tied],
            "nearest": self.nearest.id if self.nearest else None,
            "pareto_front": [trial.id for trial in self.pareto_front],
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
        objective = self.objective
        optional = {
            "score_step": objective.at == "best",
            "broken": objective.require,
            "is_on_front": objective.also,
        }
        trailing = ("seconds", "error", "mlflow_run_id", *filter(optional.get, optional))
        taken = {*leading, *trailing}
        params = {name for trial in self.trials for name in flatten(trial.params)}
        return [
            {name: getattr(trial, name) for name in leading}
            | {f"params.{k}" if k in taken else k: v for k, v in flatten(trial.params).items()}
            | {f"metrics.{k}" if k in taken or k in params else k: v for k, v in trial.metrics.items()}
            | {name: getattr(trial, name) for name in trailing}
            | ({"broken": "; ".join(trial.broken)} if objective.require else {})
            for trial in self.trials
        ]

    def __repr__(self) -> str:
        return f"<Results of {self.name}: {counted(len(self.trials), 'trial')}, best {self.best}>"


def _step_of(score: float, folder: TrialFolder, objective: Objective) -> int | None:
    reports, _ = folder.read_reports(containing=objective.metric)
    return next((one.step for one in reports if one.metrics.get(objective.metric) == score), None)
