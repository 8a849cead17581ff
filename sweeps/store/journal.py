"""What a sweep knows of its trials, kept as an Optuna study in a journal file."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import BaseStorage
from optuna.storages.journal import JournalStorage
from optuna.study import StudyDirection
from optuna.trial import TrialState as OptunaState

from ..core.scoring.objective import Objective, measured_shortfalls, shortfalls
from ..core.state import Status, TrialState
from .journal_file import NUMBER, STUDY_NAME, MendedJournal, WritableJournal
from .migrations import upgraded_trial

_FINAL_STATES = {
    TrialState.COMPLETED: OptunaState.COMPLETE,
    TrialState.PRUNED: OptunaState.PRUNED,
    TrialState.DIVERGED: OptunaState.FAIL,
    TrialState.FAILED: OptunaState.FAIL,
}


@dataclass
class Definition:
    """What a trial is, and what it was run against."""

    id: str
    point: dict[str, Any]
    params: dict[str, Any]
    layout: dict[str, int]
    objective: Objective
    fingerprint: dict[str, str]
    edition: int = 1
    """Goes up each time the trial's results are set aside and it is run anew."""
    watched: dict[str, str] | None = None
    """Hashes of variables and keys, if there is a record of them."""
    data: dict[str, str] = field(default_factory=dict)
    """The version of each file, folder and array that it reads."""
    has_all_data: bool = True
    """False if it may have read files that `data` has no record of."""
    doubts: list[str] = field(default_factory=list)
    """The files that were edited while it ran, of which it may have read either version."""


@dataclass
class StoredTrial:
    """A trial as the journal has it."""

    number: int
    """Optuna's number. A trial that is redone gets a new one, and the highest counts."""
    definition: Definition
    status: Status
    params: dict[str, Any] = field(default_factory=dict)
    distributions: dict[str, BaseDistribution] = field(default_factory=dict)

    def as_optuna(self) -> optuna.trial.FrozenTrial:
        status = self.status
        return optuna.trial.create_trial(
            state=_FINAL_STATES.get(status.state, OptunaState.RUNNING),
            value=(status.score or 0.0) if status.state is TrialState.COMPLETED else None,
            params=self.params,
            distributions=self.distributions,
            intermediate_values=dict(status.rungs),
            constraints=constraints(status, self.definition.objective),
            user_attrs={
                "definition": dataclasses.asdict(self.definition)
                | {"objective": self.definition.objective.to_json()},
                "status": status.to_json(),
            },
        )


def update_trial(storage: BaseStorage, key: int, trial: StoredTrial) -> None:
    """Once the status is final, it cannot be written again."""
    status, known = trial.status, storage.get_trial(key).intermediate_values
    for rung, value in status.rungs.items():
        if known.get(rung) != value:
            storage.set_trial_intermediate_value(key, rung, value)
    storage.set_trial_user_attr(key, "status", status.to_json() | {"id": trial.definition.id})
    if status.is_final:
        if trial.definition.objective.require:
            for name, value in trial.as_optuna().system_attrs.items():
                storage.set_trial_system_attr(key, name, value)
        values = [status.score or 0.0] if status.state is TrialState.COMPLETED else None
        storage.set_trial_state_values(key, _FINAL_STATES[status.state], values)


def constraints(status: Status, objective: Objective) -> dict[str, float]:
    """For Optuna. A pruned trial has those that its metrics so far can answer."""
    if status.state is TrialState.COMPLETED:
        return shortfalls(objective, status.metrics)
    return measured_shortfalls(objective, status.metrics) if status.pruned else {}


def objective_values(status: Status, objective: Objective) -> list[float] | None:
    """The score and the further objectives of a completed trial, unless one has no value."""
    names = [one.metric for one in objective.also]
    if (
        status.state is not TrialState.COMPLETED
        or status.score is None
        or not status.metrics.keys() >= {*names}
    ):
        return None
    return [status.score, *(status.metrics[name] for name in names)]


def direction(mode: str) -> StudyDirection:
    return StudyDirection.MAXIMIZE if mode == "max" else StudyDirection.MINIMIZE


class Journal:
    """The stored trials of a sweep folder. Without `mode` it only reads, also when the file is damaged.

    With `mode` it is opened for writing, by the holder of the folder's lock, who has mended it.
    """

    def __init__(
        self, journal: Path, mode: str | None = None, confirm_lock: Callable[[], None] = lambda: None
    ) -> None:
        self.trials: dict[str, StoredTrial] = {}
        self.order: dict[str, int] = {}
        """By id, how many trials were stored before its first record."""
        self.is_damaged = False
        self._path = journal
        self._reader: MendedJournal | None = None
        self._known: dict[int, tuple[optuna.trial.FrozenTrial, StoredTrial]] = {}
        if mode is None and not journal.exists():
            return
        backend = MendedJournal(journal) if mode is None else WritableJournal(journal, confirm_lock)
        self._storage = JournalStorage(backend)
        self.is_damaged = isinstance(backend, MendedJournal) and backend.is_damaged
        try:
            self._study = self._storage.get_study_id_from_name(STUDY_NAME)
        except KeyError:
            if mode is None:
                return
            self._study = self._storage.create_new_study([direction(mode)], STUDY_NAME)
        self._reader = backend if isinstance(backend, MendedJournal) else None
        self._take_trials()

    def read_on(self) -> bool:
        """For a reader: takes in what was appended. False if the journal must be opened anew for that."""
        if not (self._reader and self._reader.read_on()):
            return False
        self._take_trials()
        self.is_damaged = self._reader.is_damaged
        return True

    def _take_trials(self) -> None:
        stored = self._storage.get_all_trials(self._study, deepcopy=False)
        self._count, self.trials, folders = len(stored), {}, self._path.with_name("trials")
        for trial in stored:
            status = dict(trial.user_attrs.get("status", {}))
            trial_id = status.pop("id", "")
            if "definition" not in trial.user_attrs:  # it is lost, and had taken the place of any earlier one
                self.trials.pop(trial_id, None)
                continue
            known, own = self._known.get(trial.number, (None, None))
            if known is not trial or own is None:  # Optuna replaces a trial that changes
                fields, status = upgraded_trial(trial.user_attrs["definition"], status, folders)
                definition = Definition(**fields)
                definition.objective = Objective.from_json(fields["objective"])
                own = StoredTrial(
                    trial.number, definition, Status.from_json(status), trial.params, trial.distributions
                )
                self._known[trial.number] = trial, own
            self.trials[own.definition.id] = own
            self.order.setdefault(own.definition.id, len(self.order))
            if trial.state.is_finished() and not own.status.is_final:  # it was replaced, or a line is missing
                del self.trials[own.definition.id]

    def add(
        self,
        definition: Definition,
        status: Status,
        params: dict[str, Any],
        distributions: dict[str, BaseDistribution],
    ) -> StoredTrial:
        """Stores a trial in one write. It takes the place of any earlier one with its id."""
        earlier = self.trials.get(definition.id)
        trial = StoredTrial(self._count, definition, status, params, distributions)
        template = trial.as_optuna()
        template.user_attrs[NUMBER] = trial.number
        self._storage.create_new_trial(self._study, template)
        self._count += 1
        if earlier and not self._storage.get_trial(self._storage_id(earlier)).state.is_finished():
            self._storage.set_trial_state_values(self._storage_id(earlier), OptunaState.FAIL)
        self.trials[definition.id] = trial
        self.order.setdefault(definition.id, len(self.order))
        return trial

    def save(self, trial: StoredTrial) -> None:
        update_trial(self._storage, self._storage_id(trial), trial)

    def _storage_id(self, trial: StoredTrial) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._study, trial.number)
