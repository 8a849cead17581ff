"""Reads the trials of a sweep folder, also while its sweep runs."""

import os
from pathlib import Path
from typing import Any

from optuna.distributions import FloatDistribution, IntDistribution

from ..core.errors import InputError, Problem, suggest
from ..core.scoring.objective import Objective
from ..core.secrets.redaction import redacted
from ..core.state import Status, TrialState
from ..own.search_spaces import Layout
from ..store.added import read_added
from ..store.folder import DamagedManifest, Manifest, SweepFolder, read_json
from ..store.journal import Journal, StoredTrial
from ..store.mending import lost_trials
from ..store.trial_folder import TrialFolder
from .trial_result import TrialResult


class FolderReader:
    """Raises InputError unless it is given a sweep folder."""

    def __init__(self, dir: str | os.PathLike[str]) -> None:
        self.folder = folder = SweepFolder(dir)
        self.manifest = _manifest_of(folder, dir)
        self.objective = Objective.from_json(self.manifest.objective)
        self._is_live = folder.is_locked()
        self.journal = Journal(folder.journal)
        self._ids = {listed["id"] for listed in self.manifest.trials}
        self.stored = {
            key: one
            for key, one in self.journal.trials.items()
            if key in self._ids
            and Objective.from_json(one.definition.objective).scoring == self.objective.scoring
        }
        """The trials that belong to the sweep, and are scored under its objective."""
        self._runs = read_json(folder.mlflow_runs).get("trials", {})
        self._waiting = read_json(folder.activity).get("waiting", {}) if self._is_live else {}

    def damage(self) -> Problem | None:
        folder = self.folder
        if not (
            self.journal.is_damaged or (not self._is_live and lost_trials(folder, self._ids, self.stored))
        ):
            return None
        cause = f"{folder.journal} is damaged or unfinished, so trials may be missing from the ranking"
        return Problem(cause, "Run the sweep again, which repeats only those.")

    def trials(self) -> list[TrialResult]:
        """In the order of the manifest, and then those that were added since the last run."""
        manifest = self.manifest
        files = read_added(self.folder, manifest.added).values()
        unread = {one.listing["id"]: one.listing for one in files if one}
        added = {*manifest.added.values(), *unread}
        listings = redacted(manifest.trials) if manifest.format == 1 else manifest.trials
        return [
            self._result(listed, self.stored.get(listed["id"]), listed["id"] in added)
            for listed in (*listings, *(one for key, one in unread.items() if key not in self._ids))
        ]

    def ranges(self) -> dict[str, bool]:
        """The axes that were drawn from a range of numbers, each with whether that is on a log scale."""
        return {
            name: one.log
            for trial in self.stored.values()
            for name, one in trial.distributions.items()
            if isinstance(one, FloatDistribution | IntDistribution)
        }

    def removed(self) -> list[TrialResult]:
        """The stored trials that no longer belong to the sweep. Each has the score that it had then."""
        gone = (one for key, one in self.journal.trials.items() if key not in self._ids)
        return [self._result(redacted(vars(one.definition)), one, is_added=False) for one in gone]

    def _result(self, listed: dict[str, Any], stored: StoredTrial | None, is_added: bool) -> TrialResult:
        status, key = stored.status if stored else Status(), listed["id"]
        if status.state is TrialState.RUNNING and not self._is_live:
            status.suspend()
        if self.objective.at == "best" and status.score is not None and status.score_step is None:  # format 1
            status.score_step = _step_of(status.score, self.folder.trial(key), self.objective)
        ranks = str(Layout(**status.layout or listed["layout"]).ranks)
        is_waiting = status.state in (TrialState.PENDING, TrialState.PAUSED)
        return TrialResult._of(
            self.folder,
            self.manifest,
            listed,
            status,
            mlflow_run_id=self._runs.get(key),
            waiting_for=self._waiting.get(ranks) if is_waiting else None,
            _edition=stored.definition.edition if stored else 1,
            is_added=is_added,
            number=self.journal.order.get(key),
        )


def _manifest_of(folder: SweepFolder, given: str | os.PathLike[str]) -> Manifest:
    if manifest := folder.read_manifest():
        return manifest
    if folder.is_ours() and any(folder.trials.glob("*")):
        raise DamagedManifest(folder)
    places = (folder.shown, folder.shown.parent, Path("runs"))
    nearby = sorted({str(found.parent) for place in places for found in place.glob("*/sweep.json")})
    fix = suggest(str(given), nearby) if nearby else "Give the folder that `sweep run` wrote."
    raise InputError(Problem(f"{given} is not a sweep folder", fix))


def _step_of(score: float, folder: TrialFolder, objective: Objective) -> int | None:
    reports, _ = folder.read_reports(containing=objective.metric)
    return next((one.step for one in reports if one.metrics.get(objective.metric) == score), None)
