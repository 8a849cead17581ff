"""Reads the trials of a sweep folder, also while its sweep runs, and checks that several compare."""

import itertools
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from optuna.distributions import FloatDistribution, IntDistribution

from ..core.durability import read_json
from ..core.errors import InputError, Problem, suggest
from ..core.secrets.redaction import redacted
from ..core.state import Status, TrialState
from ..own.search_spaces import Layout, canonical
from ..store.added import read_added
from ..store.folder import DamagedManifest, SweepFolder
from ..store.journal import Journal, StoredTrial
from ..store.manifest import Manifest
from ..store.mending import lost_trials
from .trial_result import TrialResult, trial_result

_RUN_AGAIN = "Run one of them again with the other's `objective`, which ranks its stored curves anew."


class FolderReader:
    """Reads one sweep folder. Raises InputError if it is given any other."""

    def __init__(self, dir: str | os.PathLike[str], earlier: "FolderReader | None" = None) -> None:
        """An `earlier` reader of the same folder spares it the trials that have not changed."""
        self.folder = folder = SweepFolder(dir)
        self.manifest = _manifest_of(folder, dir)
        self.objective = self.manifest.objective
        self._is_live = folder.is_locked()
        if earlier and not (earlier._is_live == self._is_live and earlier.journal.read_on()):
            earlier = None
        self.journal: Journal = earlier.journal if earlier else Journal(folder.journal)
        is_same = earlier and earlier.objective == self.objective
        self._results: dict[str, tuple[object, TrialResult]] = earlier._results if earlier and is_same else {}
        """Each with all that it was made of."""
        self._ids = {listed["id"] for listed in self.manifest.trials}
        self.stored = {
            key: one
            for key, one in self.journal.trials.items()
            if key in self._ids and one.definition.objective.scoring == self.objective.scoring
        }
        """The trials that belong to the sweep, and are scored under its objective."""
        self._runs = read_json(folder.mlflow_runs).get("trials", {})
        self._waiting = read_json(folder.activity).get("waiting", {}) if self._is_live else {}

    def damage(self) -> Problem | None:
        """What keeps the ranking from being whole, if anything does."""
        folder = self.folder
        is_damaged = self.journal.is_damaged
        if not is_damaged and (self._is_live or not lost_trials(folder, self._ids, self.stored)):
            return None
        cause = f"{folder.journal} is damaged or unfinished, so trials may be missing from the ranking"
        return Problem(cause, "Run the sweep again, which repeats only those.")

    def trials(self) -> list[TrialResult]:
        """The trials in the order of the manifest, and then those that were added since the last run."""
        manifest = self.manifest
        files = read_added(self.folder, manifest.added).values()
        unread = {one.listing["id"]: one.listing for one in files if one}
        added = {*manifest.added.values(), *unread}
        trials = []
        for listed in (*manifest.trials, *(one for key, one in unread.items() if key not in self._ids)):
            stored = self.stored.get(key := listed["id"])
            is_waiting = not (stored and stored.status.is_final)
            facts = listed, stored, key in added, self._runs.get(key), is_waiting and self._waiting
            if key not in self._results or self._results[key][0] != facts:
                self._results[key] = facts, self._result(listed, stored, key in added)
            trials.append(self._results[key][1])
        return trials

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
        ranks = str(Layout(**status.layout or listed["layout"]).ranks)
        is_waiting = status.state in (TrialState.PENDING, TrialState.PAUSED)
        return trial_result(
            self.folder,
            self.manifest,
            listed,
            status,
            mlflow_run_id=self._runs.get(key),
            waiting_for=self._waiting.get(ranks) if is_waiting else None,
            edition=stored.definition.edition if stored else 1,
            is_added=is_added,
            number=self.journal.order.get(key),
        )


def _manifest_of(folder: SweepFolder, given: str | os.PathLike[str]) -> Manifest:
    if manifest := folder.read_manifest():
        return manifest
    if folder.is_locked():
        raise InputError(Problem(f"the sweep in {given} is only just starting", "Ask again in a moment."))
    if folder.is_ours() and any(folder.trials.glob("*")):
        raise DamagedManifest(folder)
    places = (folder.shown, folder.shown.parent, Path("runs"))
    nearby = sorted({str(found.parent) for place in places for found in place.glob("*/sweep.json")})
    fix = suggest(str(given), nearby) if nearby else "Give the folder that `sweep run` wrote."
    raise InputError(Problem(f"{given} is not a sweep folder", fix))


def names_of(sweeps: Sequence[FolderReader]) -> list[str]:
    """A name for each sweep: its own, or its folder where two have the same."""
    counts = Counter(one.manifest.name for one in sweeps)
    return [str(one.folder.shown) if counts[one.manifest.name] > 1 else one.manifest.name for one in sweeps]


def check_comparable(sweeps: Sequence[FolderReader]) -> list[str]:
    """Raises InputError where scores are known not to compare. Returns notes where that cannot be known."""
    for pair in itertools.combinations(sweeps, 2):
        _check_pair(*pair)
    first = sweeps[0]
    unchecked = [one for one in sweeps if not (first.manifest.scored_on and one.manifest.scored_on)]
    is_unknown = any(_what_runs(one) != _what_runs(first) for one in unchecked)
    advice = f"Check that {first.objective.metric} is measured alike in each."
    return [f"These sweeps run different code or `params`. {advice}"] * is_unknown


def _what_runs(sweep: FolderReader) -> str:
    settings, trial = sweep.manifest.settings, next(iter(sweep.stored.values()), None)
    return canonical(
        [settings.trainable, settings.command, settings.params, trial and trial.definition.fingerprint]
    )


def _check_pair(one: FolderReader, other: FolderReader) -> None:
    here, there = one.folder.shown, other.folder.shown
    mine, theirs = one.objective, other.objective
    if mine.scoring != theirs.scoring:
        cause = (
            f"{here} ranks by {mine.scoring} and {there} by {theirs.scoring}, so their scores do not compare"
        )
        raise InputError(Problem(cause, _RUN_AGAIN))
    for key in ("require", "also"):
        if {*getattr(mine, key)} != {*getattr(theirs, key)}:
            cause = f"{here} and {there} differ in objective.{key}, so they have no common ranking"
            raise InputError(Problem(cause, _RUN_AGAIN))
    axes = {name for sweep in (one, other) for trial in sweep.manifest.trials for name in trial["point"]}
    if differing := axes & ({*mine.over} ^ {*theirs.over}):
        cause = f"only one of {here} and {there} averages {min(differing)}, so they have no common ranking"
        raise InputError(Problem(cause, _RUN_AGAIN))
    for name, hashes in one.manifest.scored_on.items():
        if {*hashes}.isdisjoint(other.manifest.scored_on.get(name, hashes)):
            cause = f"{here} and {there} differ in their {name}, so their {mine.metric} does not compare"
            raise InputError(Problem(cause, "Look at them one at a time."))
