"""Notices an edit of the code or the data while a sweep runs, and marks the trials that may have read it."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from ...core.errors import InputError, Problem, counted
from ...core.state import TrialState
from ...core.task import ABSENT
from ...scripts import write_log
from ...watching.inputs import abridged
from ...watching.listing import MAX_LISTED, Stamp
from ...watching.names import Kind
from ...watching.watched_path import WatchedPath
from ..registry import TrialRegistry
from ..sweep_trial import SweepTrial
from .changes import CHOOSE, OnChange, change_refusal, has_work

_FEW_FILES = 500
"""A path with no more is looked at whenever a trial starts or ends."""
_SHARE = 0.05
"""Of a run's time, for looking at larger folders before trials start."""
_HEAD_START_SECONDS = 2.0
_IDLE_SHARE = 0.01
"""For looking at them while trials run."""
_TICK_SECONDS = 0.01
"""A few files are looked at in each tick, unless their disk is slower than this."""
_SAVE_SECONDS = 0.05
"""An editor or git empties or removes a file for a moment, even if it puts the same back."""


class EditWatch:
    """Looks at the files of running trials.

    Once it `has_seen_edit`, no trial is to start, and the run ends with its `refusal`.
    """

    def __init__(
        self, registry: TrialRegistry, on_change: OnChange | None, note: Callable[[str], None]
    ) -> None:
        self._registry, self._inputs, self._on_change, self._note = registry, registry.inputs, on_change, note
        self._running: set[SweepTrial] = set()
        self._exposed: defaultdict[WatchedPath, set[SweepTrial]] = defaultdict(set)
        """The trials that have run since each path was last seen unchanged."""
        self._edits: dict[WatchedPath, dict[str, Stamp | None]] = {}
        self._doubts: defaultdict[SweepTrial, set[str]] = defaultdict(set)
        self._names: set[str] = set()
        self._looked_at: dict[WatchedPath, float] = {}
        self._began, self._spent = time.monotonic(), -_HEAD_START_SECONDS
        self._saved: set[WatchedPath] = set()
        self._needless: set[WatchedPath] = set()
        """The paths that were not there for a trial which ran well. If they turn up, trials wrote them."""
        self._has_begun = False
        self._save()

    @property
    def has_seen_edit(self) -> bool:
        return bool(self._names)

    @property
    def refusal(self) -> InputError | None:
        if not self._names:
            return None
        cause = f"{_listed(self._names)} changed while the sweep ran, so no further trial was started"
        fix = (
            "Undo the edit, and run again. Or add `--on-change keep` to keep the results so far, or "
            "`--on-change redo` to run those trials again. If it decides no score, name it under `ignore`."
        )
        return InputError(Problem(cause, " ".join([*self._doubt_notes(), fix])))

    def variables(self, env: Mapping[str, str | None]) -> dict[str, str]:
        """The variables that have trials log what they write, if they may and if they are given any data."""
        plan, authors = self._registry.plan, self._inputs.authors
        has_data = any(one.named.kind is not Kind.CODE for one in self._inputs.paths) or plan.settings.watch
        may_get_data = plan.settings.before or self._registry.to_sample
        if not (plan.trainable.logs_writes and (has_data or may_get_data)):
            return {}
        is_path_known = "${" not in plan.settings.env.get("PYTHONPATH", "")
        authors.is_log_whole = plan.trainable.runs_only_python and is_path_known
        return write_log.variables(authors.log.file, env.get("PYTHONPATH", os.environ.get("PYTHONPATH")))

    def take_in_setup(self) -> None:
        """Reads the files again once `setup` has run, since trials are to read those. Raises InputError."""
        registry = self._registry
        self._inputs.look_again()
        for trial in registry.trials.values():
            trial.prepared = self._inputs.prepare(trial.planned)
        stored = [(one, one.stored.definition) for one in registry.trials.values() if one.stored]
        changed = [self._inputs.changes(then, one.prepared) for one, then in stored if has_work(one.status)]
        self._save()
        if any(changed) and self._on_change != "keep":
            fix = f"`setup` has just written that. {CHOOSE} If it decides no score, name it under `ignore`."
            raise change_refusal(set().union(*changed), sum(map(bool, changed)), fix)
        for trial, then in stored:
            if (then.fingerprint, then.data) != (trial.prepared.fingerprint, trial.prepared.data):
                registry.record(trial, trial.status)

    def allows_start(self, trial: SweepTrial) -> bool:
        paths = self._paths_of(trial)
        if any(path.history.versions for path in {*paths} - self._saved):  # a sampler has named a new folder
            self._save()
        for path in paths:
            if path.files <= _FEW_FILES:
                self._look(path)
            elif self._spent < _SHARE * (time.monotonic() - self._began):
                self._look(path)
                self._spent += path.seconds
        if self.has_seen_edit:
            return False
        if not self._has_begun:
            self._inputs.authors.log.file.touch()
        self._has_begun = True
        self._running.add(trial)
        for path in paths:
            self._exposed[path].add(trial)
        return True

    def tick(self) -> None:
        for path in {path for trial in self._running for path in self._paths_of(trial)}:
            idle = time.monotonic() - self._looked_at.get(path, self._began)
            if path.seconds <= max(_IDLE_SHARE * idle, _TICK_SECONDS * (path.files <= _FEW_FILES)):
                self._look(path)

    def end_attempt(self, trial: SweepTrial) -> None:
        """Looks at the files of a trial whose processes have ended, and whose state has been recorded."""
        self._running.discard(trial)
        for path in self._inputs.of_trial[trial.id]:
            if path.version == ABSENT and not path.named.is_asked:
                if trial.state is not TrialState.FAILED or self._is_logged(path):
                    self._needless.add(path)
                if path in self._needless:
                    path.note_if_written()
            elif path.files <= _FEW_FILES or path in self._edits:
                self._look(path)
        edited = [path for path in self._paths_of(trial) if path in self._edits]
        if trial in self._doubts and all(path.is_unread(self._edits[path]) for path in edited):
            del self._doubts[trial]
            self._registry.record(trial, trial.status)

    def close(self) -> None:
        """Takes a last look when no trial runs any more, and records what it has seen."""
        if not self._has_begun:
            return
        for path in [path for path, trials in self._exposed.items() if trials]:
            self._look(path)
        for path in self._needless:
            path.note_if_written()
        for trial, names in list(self._doubts.items()):
            for other in self._registry.trials.values() if trial.prepared.prefix else ():
                if other.state is TrialState.PAUSED and _shares_start(trial, other):
                    self._doubt(other, names)
        self._has_begun = False
        self._registry.manifest.notes += self._doubt_notes()
        self._registry.mark_manifest_stale()
        self._save()
        self._inputs.authors.log.file.unlink(missing_ok=True)

    def _is_logged(self, path: WatchedPath) -> bool:
        return self._inputs.authors.logged(path.named.path) is not None

    def _paths_of(self, trial: SweepTrial) -> list[WatchedPath]:
        paths = self._inputs.of_trial[trial.id]
        return [one for one in paths if (one.version != ABSENT or one.named.is_asked) and not one.is_output]

    def _look(self, path: WatchedPath) -> None:
        if (edits := path.edits(self._has_begun)) and path not in self._edits:
            time.sleep(_SAVE_SECONDS)
            edits = path.edits(self._has_begun)
        self._looked_at[path] = time.monotonic()
        if not edits and path not in self._edits:
            self._exposed[path] &= self._running
            return
        names = abridged(path, first := self._edits.setdefault(path, edits))
        if edits != first:  # a second edit hides whether the first was read
            self._edits[path] = dict.fromkeys(first)
        if self._running and not self._names:
            self._note(f"{_listed(names)} has changed. The running trials finish, and no others start.")
        self._names |= names
        for trial in self._exposed.pop(path, ()):
            if trial in self._running or not path.is_unread(self._edits[path]):
                self._doubt(trial, names)

    def _doubt(self, trial: SweepTrial, names: set[str]) -> None:
        if not names <= self._doubts[trial]:
            self._doubts[trial] |= names
            self._registry.record(trial, trial.status, doubts=sorted(self._doubts[trial]))

    def _doubt_notes(self) -> list[str]:
        if not (ids := sorted(trial.id for trial in self._doubts)):
            return []
        which = f"{counted(len(ids), 'trial')} ({', '.join(ids[:5])}{', ...' * (len(ids) > 5)})"
        names = _listed(set().union(*self._doubts.values()))
        return [
            f"{which} may have read {names} after an edit, and will run again unless you keep the results."
        ]

    def _save(self) -> None:
        for path in (one for one in self._inputs.paths if one.is_cut_short and one not in self._saved):
            self._note(f"Only the first {MAX_LISTED:,} files of {path.named.name} are watched.")
        self._saved = set(self._inputs.paths)
        self._inputs.save()


def _shares_start(trial: SweepTrial, other: SweepTrial) -> bool:
    """Then it may have been handed that trial's checkpoint."""
    mine, theirs = trial.prepared.prefix, other.prepared.prefix
    return bool(mine and theirs and mine.group == theirs.group)


def _listed(names: Iterable[str]) -> str:
    return " and ".join(sorted(names))
