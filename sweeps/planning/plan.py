"""The plan of a sweep: its trials, the points left out, and what this machine lacks."""

import dataclasses
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, Problem, counted
from ..core.hardware import Hardware, Placement
from ..core.scoring.objective import Objective
from ..core.scoring.protection import RateSettings
from ..core.secrets.redaction import Redactor, anonymous, redacted, secrets_in
from ..core.task import Prepared, SchedulePrefix
from ..file.document import Document
from ..file.settings import Settings
from ..kinds.base import Mentions, Trainable
from ..kinds.built_in import BuiltIn
from ..kinds.watched import of_settings, of_variables
from ..own.search_spaces import ExpressionError, Layout, Point, Space, flatten, shown_params
from ..scripts.job import filled_where_known, values_of
from ..store.manifest import Source
from .points import PlannedTrial, Resolver
from .repeats import Repeats

if TYPE_CHECKING:
    from .earlier_sweeps import EarlierSweep


@dataclass(frozen=True)
class Exclusion:
    """A point that is left out of the sweep."""

    point: Point
    params: dict[str, Any]
    reason: str


@dataclass
class Plan:
    """What a run would do. Under an adaptive sampler `trials` is empty, and `to_sample` counts them."""

    document: Document
    settings: Settings
    profile: str | None
    hardware: Hardware
    trainable: Trainable
    space: Space
    resolver: Resolver
    trials: list[PlannedTrial] = field(default_factory=list)
    to_sample: int = 0
    samples: list[PlannedTrial] = field(default_factory=list)
    """Trials that stand in for the ones still to be sampled, in checks and preparation."""
    starts: list[dict[str, Any]] = field(default_factory=list)
    """`search.start`, as Optuna's parameters."""
    first: int = 0
    """How many of `trials`, from the front, are at those."""
    excluded: list[Exclusion] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    needs_score: bool = True
    """A case of a check may report nothing."""
    made_at: float = field(default_factory=time.monotonic)

    @property
    def objective(self) -> Objective:
        return Objective.from_json(self.settings.objective.model_dump())

    @property
    def built_in(self) -> BuiltIn | None:
        """The trainable, if it is a built-in task."""
        return self.trainable if isinstance(self.trainable, BuiltIn) else None

    @property
    def default_dir(self) -> Path:
        return Path(
            "runs", self.settings.name if self.profile is None else f"{self.settings.name}-{self.profile}"
        )

    @property
    def example(self) -> PlannedTrial:
        return (self.trials or self.samples)[0]

    @property
    def cwd(self) -> Path:
        return self.trainable.workdir or self.document.folder

    @cached_property
    def repeats(self) -> Repeats:
        return Repeats(self.settings, self.space)

    @property
    def prune(self) -> Any:
        return "none" if self.repeats.forbid_pruning else self.settings.prune

    @property
    def pauses(self) -> bool:
        """Whether trials may be paused so that others go first."""
        asked = self.settings.checkpoint.pause
        return self.trainable.pauses_by_default if asked is None else asked

    @property
    def placement(self) -> Placement:
        return self.resolver.placement

    def gangs_at_once(self, layout: Layout) -> int:
        fitting = self.placement.gangs_that_fit(layout)
        return min(fitting, self.settings.limits.concurrent or fitting)

    @property
    def size(self) -> int:
        return len(self.trials) or self.to_sample

    @property
    def checkpoint_storage(self) -> str | None:
        where = self.settings.storage.checkpoints
        if where is None or "://" in where:
            return where
        return str(self.document.origin(("storage", "checkpoints")).folder / Path(where).expanduser())

    @property
    def learn_from(self) -> list[Path]:
        folder = self.document.origin(("search", "learn_from")).folder
        paths = (os.path.expanduser(one) for one in self.settings.search.learn_from)  # noqa: PTH111 - never raises
        return [Path(os.path.realpath(folder / one)) for one in paths]

    def earlier_sweeps(self) -> dict[Path, "EarlierSweep"]:
        """Reads those of `search.learn_from`. Raises InputError."""
        earlier, problems = {}, list[Problem]()
        for place, path in enumerate(self.learn_from):
            from .earlier_sweeps import read_earlier

            try:
                earlier[path] = read_earlier(path, self.objective, self.space)
            except InputError as error:
                problems += (
                    dataclasses.replace(one, key=("search", "learn_from", place)) for one in error.problems
                )
        if problems:
            raise InputError(*self.document.placed(problems))
        return earlier

    def exclusion_notes(self) -> list[str]:
        """For a run, which does not list the excluded points."""
        reasons = Counter(left.reason for left in self.excluded).most_common()
        listed = [f"{reason} ({count})" if len(reasons) > 1 else reason for reason, count in reasons[:3]]
        text = f"{counted(len(self.excluded), 'point')} excluded: {'; '.join(listed)}"
        return [redacted(f"{text}{'; and others' * (len(reasons) > 3)}.")] if reasons else []

    def source(self) -> Source:
        """Where the sweep came from, for its manifest."""
        document = self.document
        file = None if document.is_bundled else document.folder / Path(document.origin(()).source).name
        return Source(
            file=str(file) if file and file.is_file() else None,
            folder=str(document.folder),
            is_bundled=document.is_bundled,
            is_function=self.trainable.is_in_memory,
            origin=redacted(self.trainable.origin(document.folder)),
            checkpoints=self.checkpoint_storage and anonymous(self.checkpoint_storage),
            device=self.resolver.device,
            devices=self.placement.devices,
        )

    @cached_property
    def _watched_by_all(self) -> dict[str, str]:
        return of_variables(self.settings.env) | of_settings(self.public_settings())

    def mentions(self, trial: PlannedTrial) -> Mentions:
        own, settings = self.trainable.mentions(trial.params), self.settings
        values = values_of(trial.params, {}) if settings.watch or settings.setup else {}
        return dataclasses.replace(
            own,
            env={**settings.env, **own.env},
            setup=[filled_where_known(words, values) for words in settings.setup],
            asked=filled_where_known(settings.watch, values),
        )

    def prepare(self, trial: PlannedTrial, cache: Path) -> Prepared:
        try:
            prepared = self.trainable.prepare(trial.params, self.resolver.target(trial.layout), cache)
        except InputError as error:
            raise InputError(*self.document.placed(error.problems)) from None
        rate = RateSettings.named_in(flatten(trial.params), self.trainable.command_line(trial.params, 1))
        return dataclasses.replace(prepared, watched=self._watched_by_all | prepared.watched, rate=rate)

    def admit(self, point: Point, on_any_machine: bool = False) -> PlannedTrial | None:
        """The trial at a sampled point, or None when a constraint or a problem rules the point out."""
        try:
            if self.space.broken_constraint(point):
                return None
        except ExpressionError:
            return None
        trial, problems = self.resolver.resolve(point)
        can_run = all(one.is_harmless or (on_any_machine and one.kind == "absent") for one in problems)
        return trial if can_run else None

    def repeats_of(self, trial: PlannedTrial, on_any_machine: bool = False) -> list[PlannedTrial]:
        """The trials of all repeats of this one's setting, in their order."""
        if self.repeats.count == 1:
            return [trial]
        return list(filter(None, (self.admit(one, on_any_machine) for one in self.repeats.of(trial.point))))

    def public_settings(self) -> Settings:
        """The settings as a sweep folder keeps them: with absolute paths, and without their secrets."""
        return Settings.from_json(redacted(self._plain_settings()))

    @cached_property
    def secrets(self) -> set[str]:
        """Those that the settings and a command's configuration hold."""
        env = self.settings.env
        return secrets_in([self._plain_settings(), env], env) | {*self.trainable.secrets}

    @property
    def redactor(self) -> Redactor:
        return Redactor(self.settings.env, self.secrets)

    def _plain_settings(self) -> dict[str, Any]:
        settings = self.settings
        resolved = {
            "params": self.resolver.fixed,
            "search": settings.search.model_copy(update={"learn_from": list(map(str, self.learn_from))}),
            "trainable": self.trainable.name if self.trainable.is_in_memory else settings.trainable,
        }
        return settings.model_copy(update=resolved).to_json()

    def to_json(self) -> dict[str, Any]:
        redact = Redactor(secrets=self.secrets) if self.secrets else str
        hint = self.built_in and _sharing_hint(self.built_in, self.trials, self.objective)
        listed = {
            "name": self.settings.name,
            "profile": self.profile,
            "device": self.resolver.device,
            "trials": [self._described(trial, redact) for trial in self.trials],
            "to_sample": self.to_sample,
            "repeats": self.repeats.count,
            "is_raced": self.repeats.are_raced,
            "excluded": [
                {"params": shown_params(left.params, left.point), "point": left.point, "reason": left.reason}
                for left in self.excluded
            ],
            "notes": [str(note) for note in self.notes] + ([hint] if hint else []),
        }
        return redacted(listed)

    def _described(self, trial: PlannedTrial, redact: Callable[[str], str]) -> dict[str, Any]:
        target = self.resolver.target(trial.layout)
        described = {
            "id": trial.id,
            "params": shown_params(trial.params, trial.point),
            "point": trial.point,
            "ranks": trial.ranks,
            "layout": dataclasses.asdict(trial.layout),
            "memory": self.built_in and self.built_in.memory(trial.params, target),
        }
        if words := self.trainable.command_line(trial.params, trial.ranks):
            described["command"] = list(map(redact, words))
        return described


def _sharing_hint(task: BuiltIn, trials: Sequence[PlannedTrial], objective: Objective) -> str | None:
    """What trials that differ only in length save, or could save, by training their common start once."""
    groups: defaultdict[object, list[SchedulePrefix]] = defaultdict(list)
    is_shared = objective.at == "last"
    for trial in trials:
        prefix, is_on = task.prefix(trial.params)
        groups[prefix.group, trial.layout].append(prefix)
        is_shared &= is_on
    separate = sum(prefix.total for group in groups.values() for prefix in group)
    trained = sum(
        max(prefix.shared for prefix in group) + sum(prefix.total - prefix.shared for prefix in group)
        for group in groups.values()
    )
    if len(groups) in (0, len(trials)) or not separate:
        return None
    unit = "epochs" if trials[0].params.get("steps") is None else "steps"
    amounts = f"{trained:g} {unit} in place of {separate:g}, before pruning"
    if is_shared:
        return f"Trials that differ only in length train their common start once: {amounts}."
    needs = "`schedule: wsd` and `warmup_steps`" + ", and `at: last`" * (objective.at != "last")
    return f"With {needs}, trials that differ only in length would share their start: {amounts}."
