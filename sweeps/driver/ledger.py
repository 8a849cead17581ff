"""The trials that belong to a sweep, joined with what the record has of them."""

import dataclasses
import itertools
import shutil
from dataclasses import dataclass

from ..curve import Curve
from ..errors import InputError
from ..folder import Manifest, SweepFolder, TrialFolder, write_json
from ..planning.plan import Plan
from ..planning.points import PlannedTrial
from ..results import TrialResult
from ..study.record import Definition, Record, Status, StoredTrial
from ..study.sampling import optuna_params
from ..task import Prepared


@dataclass
class Member:
    """A trial of the sweep. It is `stored` once it has been started, in this run or an earlier one."""

    trial: PlannedTrial
    prepared: Prepared
    folder: TrialFolder
    stored: StoredTrial | None

    @property
    def status(self) -> Status:
        return self.stored.status if self.stored else Status()

    def listing(self) -> dict[str, object]:
        trial = self.trial
        layout = dataclasses.asdict(trial.layout)
        return {"id": trial.id, "point": trial.point, "params": trial.params, "layout": layout}


class Ledger:
    """Writes the record and the manifest. The caller holds the folder's lock."""

    def __init__(self, plan: Plan, folder: SweepFolder) -> None:
        self.plan = plan
        self.folder = folder
        self.record = Record(folder.journal, plan.objective.mode)
        self.members: dict[str, Member] = {}

    @property
    def to_sample(self) -> int:
        return max(0, self.plan.to_sample - len(self.members))

    def prepare(self, trial: PlannedTrial) -> Prepared:
        try:
            return self.plan.trainable.prepare(
                trial.params, self.plan.resolver.target(trial.layout), self.folder.cache
            )
        except InputError as error:
            raise InputError(*self.plan.document.placed(error.problems)) from None

    def enrol(self, trial: PlannedTrial) -> Member:
        member = Member(
            trial, self.prepare(trial), self.folder.trial(trial.id), self.record.trials.get(trial.id)
        )
        self.members[trial.id] = member
        return member

    def write_manifest(self) -> None:
        plan = self.plan
        self.folder.write_manifest(
            Manifest(
                name=plan.settings.name,
                profile=plan.profile,
                objective=vars(plan.objective),
                trials=[member.listing() for member in self.members.values()],
                to_sample=self.to_sample,
                notes=[str(note) for note in plan.notes if note.kind == "note"],
                settings=plan.public_settings(),
            )
        )

    def store(self, member: Member, status: Status, anew: bool = False) -> StoredTrial:
        """Records the trial under the present objective and fingerprint. `anew` starts its next edition."""
        trial = member.trial
        definition = Definition(
            trial.id,
            trial.point,
            trial.params,
            dataclasses.asdict(trial.layout),
            vars(self.plan.objective),
            member.prepared.fingerprint,
            edition=member.stored.definition.edition + anew if member.stored else 1,
        )
        member.stored = self.record.add(definition, status, *optuna_params(self.plan.space, trial.point))
        return member.stored

    def open_folder(self, member: Member) -> Curve:
        """Readies the trial's files for an attempt, and returns its curve up to where that starts."""
        stored = member.stored or self.store(member, Status())
        folder, status = member.folder, stored.status
        if not status.attempts and folder.reports.exists():
            self.folder.superseded.mkdir(exist_ok=True)
            names = (f"{member.trial.id}-{number}" for number in itertools.count(1))
            targets = (self.folder.superseded / name for name in names)
            shutil.move(folder.path, next(target for target in targets if not target.exists()))
        if status.checkpoint and not folder.checkpoint(status.checkpoint["step"]).is_dir():
            status.checkpoint = None
        status.attempts += 1
        status.state, status.error = "running", None
        self.record.save(stored)
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.keep_reports(status.checkpoint["reports"] if status.checkpoint else 0)
        settings = self.plan.public_settings()
        shared = {key: settings[key] for key in ("trainable", "backend", "objective", "env")}
        params = self.plan.trainable.defaults() | member.trial.params
        write_json(folder.config, member.listing() | {"params": params} | shared)
        return self.read_curve(member)

    def read_curve(self, member: Member) -> Curve:
        curve = Curve(self.plan.objective)
        for report in member.folder.read_reports()[0]:
            curve.add(report)
        return curve

    def result(self, member: Member) -> TrialResult:
        return TrialResult._of(self.folder, member.listing(), member.status)
