"""The record of a sweep's trials: an Optuna study in a journal file."""

import dataclasses
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import BaseStorage
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.study import StudyDirection
from optuna.trial import TrialState

from ..core.curve import Curve
from .folder import drop_torn_line

STUDY_NAME = "sweep"

_FINAL_STATES = {
    "completed": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.FAIL,
    "failed": TrialState.FAIL,
}


@dataclass
class Definition:
    """What a trial is, and what it was run against."""

    id: str
    point: dict[str, Any]
    params: dict[str, Any]
    layout: dict[str, int]
    objective: dict[str, Any]
    fingerprint: dict[str, str]
    edition: int = 1
    """Goes up each time the trial's results are set aside and it is run anew."""


@dataclass
class Status:
    """How far a trial has come."""

    state: str = "pending"
    score: float | None = None
    progress: float = 0.0
    step: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    rungs: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    seconds: float = 0.0
    attempts: int = 0
    checkpoint: dict[str, int] | None = None
    """Its `step`, how many `reports` came before it, and its `bytes`."""
    pruned: dict[str, Any] | None = None
    """The `rung` that stopped it, its `value` there, and the `cut`."""
    layout: dict[str, Any] | None = None
    """The one that it last ran in."""
    overrides: dict[str, Any] = field(default_factory=dict)
    """The parameters that `parallel: auto` changed to make it fit."""
    too_big: int | None = None
    """The smallest estimate of its memory at which it ran out."""
    pace: float | None = None
    """The seconds that its whole schedule would take."""
    spans: list[list[float]] = field(default_factory=list)
    """For each attempt: its gang's number, and when it began and ended."""

    @property
    def is_final(self) -> bool:
        return self.state in _FINAL_STATES

    def follow(self, curve: Curve) -> None:
        self.score = None if curve.divergence else curve.score
        self.progress, self.step = curve.progress, curve.step
        metrics = curve.scored if curve.objective.at == "best" and curve.scored else curve.latest
        self.metrics = {name: value for name, value in metrics.items() if math.isfinite(value)}
        self.rungs = {str(rung): value for rung, value in curve.rungs.items()}

    def suspend(self) -> None:
        """Marks a trial that was cut short. It will go on from its checkpoint, or else start again."""
        self.state = "paused" if self.checkpoint else "pending"
        if not self.checkpoint:
            self.score, self.progress, self.step, self.metrics, self.rungs = None, 0.0, 0, {}, {}


@dataclass
class StoredTrial:
    number: int
    """Optuna's number. A trial that is redone gets a new one, and the highest counts."""
    definition: Definition
    status: Status
    params: dict[str, Any] = field(default_factory=dict)
    distributions: dict[str, BaseDistribution] = field(default_factory=dict)

    def as_optuna(self) -> optuna.trial.FrozenTrial:
        status = self.status
        return optuna.trial.create_trial(
            state=_FINAL_STATES.get(status.state, TrialState.RUNNING),
            value=(status.score or 0.0) if status.state == "completed" else None,
            params=self.params,
            distributions=self.distributions,
            intermediate_values={int(rung): value for rung, value in status.rungs.items()},
            user_attrs={
                "definition": dataclasses.asdict(self.definition),
                "status": dataclasses.asdict(status),
            },
        )


def update_trial(storage: BaseStorage, key: int, status: Status) -> None:
    """Once the status is final, it cannot be written again."""
    known = storage.get_trial(key).intermediate_values
    for rung, value in status.rungs.items():
        if known.get(int(rung)) != value:
            storage.set_trial_intermediate_value(key, int(rung), value)
    storage.set_trial_user_attr(key, "status", dataclasses.asdict(status))
    if status.is_final:
        values = [status.score or 0.0] if status.state == "completed" else None
        storage.set_trial_state_values(key, _FINAL_STATES[status.state], values)


def direction(mode: str) -> StudyDirection:
    return StudyDirection.MAXIMIZE if mode == "max" else StudyDirection.MINIMIZE


class _NoLock:
    """The folder's lock admits one writer. Optuna's lock file would outlive a killed one."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Journal:
    """Opened for reading without `mode`; with it, for writing, by the holder of the folder's lock."""

    def __init__(self, journal: Path, mode: str | None = None) -> None:
        self.trials: dict[str, StoredTrial] = {}
        if mode is None and not journal.exists():
            return
        if mode is not None:
            drop_torn_line(journal)
        lock: Any = _NoLock()
        self._storage = JournalStorage(JournalFileBackend(str(journal), lock))
        try:
            self._study = self._storage.get_study_id_from_name(STUDY_NAME)
        except KeyError:
            if mode is None:
                return
            self._study = self._storage.create_new_study([direction(mode)], STUDY_NAME)
        for trial in self._storage.get_all_trials(self._study, deepcopy=False):
            definition, status = (
                Definition(**trial.user_attrs["definition"]),
                Status(**trial.user_attrs["status"]),
            )
            self.trials[definition.id] = StoredTrial(
                trial.number, definition, status, trial.params, trial.distributions
            )

    def add(
        self,
        definition: Definition,
        status: Status,
        params: dict[str, Any],
        distributions: dict[str, BaseDistribution],
    ) -> StoredTrial:
        """Stores a trial in one write. It takes the place of any earlier one with its id."""
        earlier = self.trials.get(definition.id)
        trial = StoredTrial(-1, definition, status, params, distributions)
        trial.number = self._storage.get_trial_number_from_id(
            self._storage.create_new_trial(self._study, trial.as_optuna())
        )
        if earlier and not self._storage.get_trial(self._storage_id(earlier)).state.is_finished():
            self._storage.set_trial_state_values(self._storage_id(earlier), TrialState.FAIL)
        self.trials[definition.id] = trial
        return trial

    def save(self, trial: StoredTrial) -> None:
        update_trial(self._storage, self._storage_id(trial), trial.status)

    def _storage_id(self, trial: StoredTrial) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._study, trial.number)
