"""The trials that belong to a sweep, joined with what the record has of them."""

import dataclasses
import itertools
import secrets
import shutil
import time
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search_spaces.layouts import Layout

from ..core.curve import Curve
from ..core.redaction import redacted
from ..core.state import Status
from ..core.task import Prepared
from ..planning.plan import Plan
from ..planning.points import PlannedTrial
from ..planning.sampling import optuna_params
from ..results import TrialResult
from ..store.checkpoints import checkpoint_key, open_store
from ..store.folder import Manifest, SweepFolder, TrialFolder, write_json
from ..store.journal import Definition, Journal, StoredTrial
from .auto_layout import LayoutChoice

_MANIFEST_SHARE = 50
"""A search writes its growing manifest for at most one part in this many of the time."""


@dataclass(eq=False)
class SweepTrial:
    """A trial of the sweep. It is `stored` once it has been started, in this run or an earlier one."""

    trial: PlannedTrial
    prepared: Prepared
    folder: TrialFolder
    stored: StoredTrial | None
    fit: LayoutChoice

    @property
    def status(self) -> Status:
        return self.stored.status if self.stored else Status()

    @property
    def saved_step(self) -> int:
        return self.status.checkpoint.step if self.status.checkpoint else 0

    @property
    def rank_seconds(self) -> float:
        return self.status.seconds * self.fit.layout.ranks

    def listing(self) -> dict[str, Any]:
        trial, layout = self.trial, dataclasses.asdict(self.fit.layout)
        return redacted({"id": trial.id, "point": trial.point, "params": trial.params, "layout": layout})


class TrialRegistry:
    """Writes the record and the manifest. The caller holds the folder's lock."""

    def __init__(self, plan: Plan, folder: SweepFolder) -> None:
        self.plan, self.folder = plan, folder
        self.earlier = folder.read_manifest()
        self._uid = (self.earlier and self.earlier.uid) or secrets.token_hex(4)
        self._settings = plan.public_settings()
        folder.trials.mkdir(exist_ok=True)
        self.store = open_store(plan.checkpoint_storage, folder.trials, self._uid)
        self.record = Journal(folder.journal, plan.objective.mode)
        self.members: dict[str, SweepTrial] = {}
        self._listed, self._next_listing = -1, 0.0

    @property
    def to_sample(self) -> int:
        return max(0, self.plan.to_sample - len(self.members))

    def enrol(self, trial: PlannedTrial) -> SweepTrial:
        stored = self.record.trials.get(trial.id)
        status = stored.status if stored else Status()
        fit = LayoutChoice(Layout(**status.layout) if status.layout else trial.layout, status.overrides)
        prepared = self.plan.prepare(trial, self.folder.cache)
        self.members[trial.id] = SweepTrial(trial, prepared, self.folder.trial(trial.id), stored, fit)
        return self.members[trial.id]

    def update_manifest(self, at_once: bool = False) -> None:
        plan, began = self.plan, time.monotonic()
        if self._listed == len(self.members) or (began < self._next_listing and not at_once):
            return
        first = next(iter(self.members.values()), None)
        self.folder.write_manifest(
            Manifest(
                name=plan.settings.name,
                profile=plan.profile,
                objective=vars(plan.objective),
                trials=[member.listing() for member in self.members.values()],
                to_sample=self.to_sample,
                notes=[str(note) for note in plan.notes if note.kind == "note"],
                settings=self._settings,
                uid=self._uid,
                source=plan.source(),
                baselines=first.prepared.baselines if first else {},
            )
        )
        self._listed, self._next_listing = (
            len(self.members),
            began + (time.monotonic() - began) * _MANIFEST_SHARE,
        )

    def store_trial(self, member: SweepTrial, status: Status, anew: bool = False) -> StoredTrial:
        """Records the trial under the present objective and fingerprint. `anew` starts its next edition."""
        definition = Definition(
            **member.listing(),
            objective=vars(self.plan.objective),
            fingerprint=member.prepared.fingerprint,
            edition=member.stored.definition.edition + anew if member.stored else 1,
        )
        member.stored = self.record.add(
            definition, status, *optuna_params(self.plan.space, member.trial.point)
        )
        return member.stored

    def save(self, member: SweepTrial) -> None:
        assert member.stored
        member.status.layout, member.status.overrides = (
            dataclasses.asdict(member.fit.layout),
            member.fit.overrides,
        )
        self.record.save(member.stored)

    def has_checkpoint(self, member: SweepTrial) -> bool:
        return bool(member.status.checkpoint) and self.store.has(member.trial.id, member.saved_step)

    def _tidy(self, member: SweepTrial) -> Status:
        """Puts away what an earlier edition or a crash left."""
        folder, status = member.folder, (member.stored or self.store_trial(member, Status())).status
        if not status.attempts and folder.reports.exists():
            self.folder.superseded.mkdir(exist_ok=True)
            shutil.move(folder.path, _unused(self.folder.superseded / member.trial.id))
        if status.checkpoint and not self.has_checkpoint(member):
            status.checkpoint = None
        self.store.keep_only(member.trial.id, member.saved_step if status.checkpoint else None)
        folder.path.mkdir(parents=True, exist_ok=True)
        return status

    def open_folder(self, member: SweepTrial, distrusted: Container[str]) -> tuple[Curve, str | None]:
        """Readies the trial for an attempt. Returns its curve so far, and a command's own checkpoint."""
        folder, status = member.folder, self._tidy(member)
        restore = self.plan.trainable.resume_point(folder.output, distrusted)
        status.start()
        self.save(member)
        folder.keep_reports(None if restore else status.checkpoint.reports if status.checkpoint else 0)
        if not restore and any(folder.output.glob("*")):
            folder.output.rename(_unused(folder.output))
        shared = {key: self._settings[key] for key in ("trainable", "command", "backend", "objective", "env")}
        params = redacted(self.plan.trainable.defaults() | member.trial.params | member.fit.overrides)
        write_json(folder.config, member.listing() | {"params": params} | shared)
        return self.read_curve(member), restore

    def inherit(self, heir: SweepTrial, parent: SweepTrial) -> None:
        """Gives a trial another's checkpoint, with the reports that led up to it."""
        assert parent.status.checkpoint and heir.prepared.prefix
        checkpoint, status, total = (
            parent.status.checkpoint,
            self._tidy(heir),
            int(heir.prepared.prefix.total),
        )
        self.store.duplicate(*(checkpoint_key(one.trial.id, checkpoint.step) for one in (parent, heir)))
        heir.folder.keep_reports(status.checkpoint.reports if status.checkpoint else 0)
        reports = parent.folder.read_reports()[0][: checkpoint.reports]
        heir.folder.append_reports(
            dataclasses.replace(one, total=total) for one in reports if one.step > heir.saved_step
        )
        status.follow(curve := self.read_curve(heir))
        status.start_from(dataclasses.replace(checkpoint, reports=curve.reports))
        heir.fit = parent.fit
        self.save(heir)
        self.store.keep_only(heir.trial.id, checkpoint.step)

    def read_curve(self, member: SweepTrial) -> Curve:
        curve = Curve(self.plan.objective)
        for report in member.folder.read_reports()[0]:
            curve.add(report)
        return curve

    def result(self, member: SweepTrial) -> TrialResult:
        return TrialResult._of(self.folder, member.listing(), member.status)


def _unused(path: Path) -> Path:
    numbered = (path.with_name(f"{path.name}-{number}") for number in itertools.count(1))
    return next(candidate for candidate in numbered if not candidate.exists())
