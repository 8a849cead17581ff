"""The trials that belong to a sweep now, and the only writer of its journal and its manifest."""

import dataclasses
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..core.durability import flush
from ..core.scoring.curve import Curve
from ..core.scoring.protection import Protection
from ..core.scoring.ranking import setting_of
from ..core.scoring.repeats import Dropped
from ..core.state import Status, TrialState
from ..core.task import Prepared
from ..own.search_spaces import Interval, Layout
from ..planning.plan import Plan
from ..planning.points import PlannedTrial
from ..planning.sampling import optuna_params
from ..results.trial_result import TrialResult, trial_result
from ..store.checkpoints import Store, checkpoint_key
from ..store.folder import SweepFolder
from ..store.journal import Definition, Journal, StoredTrial
from ..store.manifest import Manifest
from ..store.provenance import Provenance
from ..watching.inputs import Inputs, Project
from .sweep_trial import LayoutChoice, SweepTrial

_MANIFEST_SHARE = 50
"""A search writes its growing manifest for at most one part in this many of the time."""


class TrialInputs(Inputs):
    """Prepares the trials of a plan, each with the versions of the files that it reads."""

    def __init__(self, plan: Plan, folder: SweepFolder, stored: Iterable[StoredTrial]) -> None:
        settings, file = plan.settings, plan.source().file
        project = Project(plan.cwd, plan.document.folder, file, settings.ignore, bool(settings.setup))
        super().__init__(project, folder, stored)
        self._plan, self._cache = plan, folder.cache

    def prepare(self, trial: PlannedTrial, cache: Path | None = None) -> Prepared:
        """Prepares one trial. Raises InputError when its data or model is bad."""
        prepared = self._plan.prepare(trial, cache or self._cache)
        return self.with_data(trial.id, prepared, self._plan.mentions(trial))

    def look_again(self) -> None:
        super().look_again()
        self._plan.trainable.read_again()


class TrialRegistry:
    """Holds a sweep's trials, and writes them to the journal and the manifest.

    The caller holds the folder's lock. `manifest` describes the sweep before any trial is added.
    """

    def __init__(self, folder: SweepFolder, manifest: Manifest, store: Store, plan: Plan) -> None:
        self.folder, self.manifest, self.store, self.plan = folder, manifest, store, plan
        self.objective = manifest.objective
        self.journal = Journal(folder.journal, self.objective.mode, folder.lock.confirm)
        self.inputs = TrialInputs(plan, folder, self.journal.trials.values())
        self.trials: dict[str, SweepTrial] = {}
        self.extra: set[str] = set()
        """The ids of the added trials that do not count towards `search.trials`."""
        self._by_setting: defaultdict[str, list[SweepTrial]] = defaultdict(list)
        self._repeats: dict[str, list[SweepTrial]] = {}
        self._scored_on: defaultdict[str, set[str]] = defaultdict(set)
        self._listed, self._next_listing = -1, 0.0

    @property
    def to_sample(self) -> int:
        """How many more trials the sampler is to draw, which it does by whole settings."""
        left = max(0, self.manifest.to_sample - len(self.trials) + len(self.extra))
        return left - left % self.plan.repeats.count

    def sample_at_least(self, count: int) -> None:
        """Makes room for the starts that are given to a search which has had all its trials."""
        if count > self.to_sample:
            self.manifest.to_sample = len(self.trials) - len(self.extra) + count

    def may_be_drawn_again(self, trial: SweepTrial) -> bool:
        """Whether the sampler may draw its setting with another seed. On a continuous axis it never does."""
        over = self.objective.over
        axes = (axis for axis in self.plan.space.axes if axis.when is None and axis.name not in over)
        is_drawn = self.to_sample and (trial.point.keys() & over) - self.plan.repeats.listed.keys()
        return bool(is_drawn) and not any(isinstance(axis.domain, Interval) for axis in axes)

    def repeats_of(self, trial: SweepTrial) -> list[SweepTrial]:
        """All trials of its setting."""
        return self._repeats[trial.id]

    def has_begun(self, trial: SweepTrial) -> bool:
        """Whether any trial of its setting has."""
        return any(one.stored for one in self._repeats[trial.id])

    def add_repeats(self, planned: PlannedTrial) -> list[SweepTrial]:
        """Adds the missing trials of this one's setting, and returns them. Raises as `add` does."""
        return [self.add(one) for one in self.plan.repeats_of(planned) if one.id not in self.trials]

    def add(self, planned: PlannedTrial) -> SweepTrial:
        """Prepares a trial and adds it, but not to the journal.

        Raises InputError for bad data or a bad model.
        """
        stored = self.journal.trials.get(planned.id)
        status = stored.status if stored else Status()
        choice = LayoutChoice(Layout(**status.layout) if status.layout else planned.layout, status.overrides)
        folder = self.folder.trial(planned.id)
        prepared = self.inputs.prepare(planned)
        trial = SweepTrial(planned, prepared, folder, stored, choice, len(self.trials))
        self.trials[planned.id] = trial
        for name, hashed in prepared.scored_on.items():
            self._scored_on[name].add(hashed)
        self._repeats[trial.id] = self._by_setting[setting_of(trial, self.objective)]
        self._repeats[trial.id].append(trial)
        return trial

    def end_search(self, reason: str | None) -> None:
        """Records why no further trial is started, or with None that the search goes on."""
        if reason != self.manifest.ended:
            self.manifest.ended = reason
            self.mark_manifest_stale()
            self.update_manifest(at_once=True)

    def record_run(self, run: Provenance) -> None:
        """Records what this run is made with, before it trains."""
        self.manifest.runs = [*self.manifest.runs, run]
        self.mark_manifest_stale()
        self.update_manifest(at_once=True)

    def record_dropped(self, dropped: dict[str, Dropped]) -> None:
        """Records the settings that the race has dropped, in place of the earlier ones."""
        if dropped != self.manifest.dropped:
            self.manifest.dropped = dropped
            self.mark_manifest_stale()

    def mark_manifest_stale(self) -> None:
        self._listed = -1

    def update_manifest(self, at_once: bool = False) -> None:
        began = time.monotonic()
        if self._listed == len(self.trials) or (began < self._next_listing and not at_once):
            return
        first = next(iter(self.trials.values()), None)
        self.folder.write_manifest(
            dataclasses.replace(
                self.manifest,
                trials=[trial.listing() for trial in self.trials.values()],
                to_sample=0 if self.manifest.ended else self.to_sample,
                baselines=first.prepared.baselines if first else {},
                scored_on={name: sorted(hashes) for name, hashes in self._scored_on.items()},
            )
        )
        self._listed = len(self.trials)
        self._next_listing = began + (time.monotonic() - began) * _MANIFEST_SHARE

    def record(
        self, trial: SweepTrial, status: Status, anew: bool = False, doubts: Sequence[str] = ()
    ) -> StoredTrial:
        """Stores the trial under the present objective and fingerprint, in place of what was stored.

        With `anew` its results are set aside, and it is to be trained from the start.
        """
        definition = Definition(
            **trial.listing(),
            objective=self.objective,
            fingerprint=trial.prepared.fingerprint,
            watched=trial.prepared.watched,
            data=trial.prepared.data,
            doubts=list(doubts),
            edition=trial.stored.definition.edition + anew if trial.stored else 1,
        )
        trial.stored = self.journal.add(definition, status, *optuna_params(self.plan.space, trial.point))
        return trial.stored

    def stored_status(self, trial: SweepTrial) -> Status:
        """A trial's status, for the caller to change and `save`. One that has none yet gets one."""
        return (trial.stored or self.record(trial, Status())).status

    def spare(self, trial_id: str) -> None:
        """Has a trial run to its end. A pruned one goes on from its checkpoint, or else starts again."""
        trial = self.trials.get(trial_id)
        if trial and trial.status.pruned and self.has_checkpoint(trial):
            status = dataclasses.replace(trial.status, is_spared=True)
            status.retry()
            self.record(trial, status)
        elif trial and trial.state is TrialState.PRUNED:
            self.record(trial, Status(is_spared=True), anew=True)
        elif trial and not trial.status.is_final:
            self.stored_status(trial).is_spared = True
            self.save(trial)

    def save(self, trial: SweepTrial) -> None:
        assert trial.stored
        trial.status.layout = dataclasses.asdict(trial.choice.layout)
        trial.status.overrides = trial.choice.overrides
        flush(trial.folder.reports)  # the status counts them
        self.journal.save(trial.stored)

    def has_checkpoint(self, trial: SweepTrial) -> bool:
        return bool(trial.status.checkpoint) and self.store.has(trial.id, trial.saved_step)

    def copy_checkpoints(self, original: Store) -> None:
        """Copies all checkpoints that the journal names, for a sweep folder that is a copy."""
        for trial_id, stored in self.journal.trials.items():
            if (saved := stored.status.checkpoint) and original.has(trial_id, saved.step):
                key = checkpoint_key(trial_id, saved.step)
                original.send(key, self.store, key)

    def read_curve(self, trial: SweepTrial) -> Curve:
        curve = Curve(self.objective, Protection(trial.prepared.rate))
        for report in trial.folder.read_reports()[0]:
            curve.add(report)
        return curve

    def result(self, trial: SweepTrial) -> TrialResult:
        listed = trial.listing()
        return trial_result(self.folder, self.manifest, listed, trial.status, is_added=trial.is_added)
