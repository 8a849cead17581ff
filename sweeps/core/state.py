"""The states of a trial, and the only code that moves a trial from one to another."""

import enum
import math
from dataclasses import dataclass, field
from typing import Any, Self

from .faults import Fault, is_blameless
from .scoring.curve import Curve
from .scoring.lessons import Lesson


class TrialState(enum.StrEnum):
    """The states of a trial, in the order in which results are listed."""

    COMPLETED = "completed"
    RUNNING = "running"
    PAUSED = "paused"
    """It has a checkpoint to go on from."""
    PRUNED = "pruned"
    """The pruner stopped it, or the user did."""
    PENDING = "pending"
    """It is to start from its first step."""
    DIVERGED = "diverged"
    FAILED = "failed"

    @property
    def is_final(self) -> bool:
        return self not in _DURING_A_RUN


_WAITING = {TrialState.PENDING, TrialState.PAUSED}
_AFTER_THE_LAST_STEP = {TrialState.COMPLETED, TrialState.DIVERGED, TrialState.FAILED}

_DURING_A_RUN = {
    TrialState.PENDING: {*_WAITING, TrialState.RUNNING, TrialState.PRUNED},
    TrialState.PAUSED: {*_WAITING, TrialState.RUNNING, TrialState.PRUNED},
    TrialState.RUNNING: {*_WAITING, *_AFTER_THE_LAST_STEP, TrialState.PRUNED},
}
_BETWEEN_RUNS = {
    TrialState.COMPLETED: _AFTER_THE_LAST_STEP,
    TrialState.DIVERGED: _AFTER_THE_LAST_STEP,
    TrialState.FAILED: _AFTER_THE_LAST_STEP | _WAITING,
    TrialState.PRUNED: _WAITING,
}
"""A final state changes only when a later run scores the trial again, or is asked to retry it."""


class IllegalTransition(RuntimeError):
    """A change of state that must not happen, and so a fault in sweep itself."""


@dataclass(frozen=True)
class Pruned:
    """Why the pruner stopped a trial."""

    rung: int
    value: float
    threshold: float | None
    """The value that it would have needed at that rung. Optuna's own pruners do not say."""

    def to_json(self) -> dict[str, Any]:
        return {"rung": self.rung, "value": self.value, "cut": self.threshold}


@dataclass(frozen=True)
class Checkpoint:
    """The journal's record of a trial's last checkpoint."""

    step: int
    reports: int
    """How many of the trial's reports came before it."""
    bytes: int = 0
    seconds: float = 0.0
    """How long the trial had run by then, less any work that was lost."""
    checksums: str = ""
    """Of its files, as its store takes them."""


@dataclass
class Status:
    """How far a trial has come. Its `state` is changed only by the methods here."""

    _state: TrialState = TrialState.PENDING
    score: float | None = None
    score_step: int | None = None
    progress: float = 0.0
    step: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    rungs: dict[int, float] = field(default_factory=dict)
    protected: list[int] = field(default_factory=list)
    """The rungs at which it was in its warm-up, or predicted one class."""
    error: str | None = None
    fault: Fault | None = None
    """What it failed of, if that is a known kind."""
    seconds: float = 0.0
    attempts: int = 0
    checkpoint: Checkpoint | None = None
    pruned: Pruned | None = None
    is_spared: bool = False
    """It is to run to its end, whatever the pruner says."""
    ran_to_end: bool = False
    """Its curve is whole, so it can be scored under any objective without being trained again."""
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
    reports: int = 0
    """How many its file holds at least."""
    also_rungs: dict[str, dict[int, float]] = field(default_factory=dict)
    """As `rungs`, for each further objective."""
    loaded_step: int | None = None
    """That of the weights which it ended with, if it loaded earlier ones."""
    stopped_early: float | None = None
    """The share of its schedule at which it ended by itself, if that was before the end."""
    trains_again: bool = False
    """Its script has begun a second training."""
    unresumed_step: int = 0
    """The furthest checkpoint that it could not go on from."""
    is_reviewed: bool = True
    """False for a result of an earlier release, until a run has checked whether it can be trusted."""
    doubt: str | None = None
    """Why the result that an earlier release gave it may be wrong."""
    sample_rows: int = 0
    """The size of the sample of dev rows that its `rungs` are scored on, or 0 for the whole set."""
    sample_score: float | None = None
    """Its latest on that sample. Until the trial has completed, that is its `score` too."""
    errors: dict[int, list[float]] = field(default_factory=dict)
    """By rung, the objective's vector of `Sample.errors`."""
    skips_evaluations: bool = False
    """It was not evaluated on the whole dev set at every rung, since that would not have paid."""
    lessons: list[Lesson] = field(default_factory=list)
    """Those that its log was read with."""

    @property
    def state(self) -> TrialState:
        return self._state

    @property
    def is_final(self) -> bool:
        return self._state.is_final

    @property
    def score_rows(self) -> int:
        """The size of the sample that its `score` is on, or 0 for the whole dev set."""
        return 0 if self.ran_to_end or self.score is None else self.sample_rows

    @property
    def compared_score(self) -> float | None:
        """Its latest score on the rows of its rungs."""
        return self.sample_score if self.sample_rows else self.score

    @property
    def is_stopped_by_user(self) -> bool:
        return self._state is TrialState.PRUNED and self.pruned is None

    @property
    def has_unusable_settings(self) -> bool:
        """Whether it diverged, or failed while the machine was not to blame."""
        has_failed = self._state is TrialState.FAILED and not is_blameless(self.fault)
        return has_failed or self._state is TrialState.DIVERGED

    def _move(
        self,
        to: TrialState,
        error: str | None = None,
        legal: dict[TrialState, set[TrialState]] = _DURING_A_RUN,
    ) -> None:
        if to not in legal.get(self._state, ()):
            raise IllegalTransition(f"a trial that is {self._state} cannot become {to}")
        self._state, self.error, self.fault = to, error, None

    def start(self) -> None:
        self._move(TrialState.RUNNING)
        self.attempts += 1

    def suspend(self) -> None:
        """Has the trial wait. It will go on from its checkpoint, or else start again."""
        self._wait(_DURING_A_RUN)

    def retry(self) -> None:
        """As `suspend`, for a trial that failed, or that was pruned or stopped."""
        self._wait(_BETWEEN_RUNS)
        self.ran_to_end, self.pruned = False, None

    def _wait(self, legal: dict[TrialState, set[TrialState]]) -> None:
        self._move(TrialState.PAUSED if self.checkpoint else TrialState.PENDING, legal=legal)
        if not self.checkpoint:
            self.score, self.progress, self.step, self.metrics = None, 0.0, 0, {}
            self.score_step, self.rungs, self.also_rungs, self.protected = None, {}, {}, []
            self.sample_rows, self.sample_score, self.errors = 0, None, {}

    def start_from(self, checkpoint: Checkpoint) -> None:
        """Gives the trial a checkpoint that another wrote, which counts as an attempt."""
        self._move(TrialState.PAUSED)
        self.checkpoint = checkpoint
        self.attempts += 1

    def prune(self, why: Pruned) -> None:
        self._move(TrialState.PRUNED)
        self.pruned = why

    def stop_by_user(self) -> None:
        self._move(TrialState.PRUNED, "stopped with `sweep stop`")

    def diverge(self, how: str) -> None:
        self._move(TrialState.DIVERGED, how)

    def fail(self, error: str, fault: Fault | None = None) -> None:
        self._move(TrialState.FAILED, error)
        self.fault = fault

    def finish(self, curve: Curve, needs_score: bool = True) -> None:
        """Completes a trial whose trainable has returned. Without a score, it fails."""
        self._conclude(curve, needs_score, _DURING_A_RUN)

    def score_again(self, curve: Curve) -> None:
        """As `finish`, for a trial that ran to its end under another objective."""
        self._conclude(curve, True, _BETWEEN_RUNS)

    def _conclude(self, curve: Curve, needs_score: bool, legal: dict[TrialState, set[TrialState]]) -> None:
        if curve.divergence:
            self._move(TrialState.DIVERGED, curve.divergence, legal)
        elif curve.score is None and needs_score:
            error = f"`{curve.objective.metric}` was never reported; it reported {curve.metric_names}"
            self._move(TrialState.FAILED, error, legal)
        else:
            self._move(TrialState.COMPLETED, legal=legal)
        self.ran_to_end = True
        self.follow(curve)
        self.progress = 1.0
        self.stopped_early = curve.progress if curve.is_short else None

    def follow(self, curve: Curve) -> None:
        """Takes the score, the progress and the metrics from the trial's reports so far."""
        self.score, self.score_step = (None, None) if curve.divergence else (curve.score, curve.score_step)
        self.sample_rows, self.sample_score = curve.sample_rows, curve.sample_score
        self.errors = dict(curve.errors)
        if curve.sample_rows and not (self.ran_to_end or curve.divergence):
            self.score, self.score_step = curve.sample_score, curve.sampled_at
        self.progress, self.step, self.reports = curve.progress, curve.step, curve.reports
        self.rungs, self.protected = dict(curve.rungs), list(curve.protected)
        self.loaded_step, self.lessons = curve.loaded_step, list(curve.lessons)
        self.take_metrics(curve)

    def take_metrics(self, curve: Curve) -> None:
        """Takes the metrics from the curve.

        Under `at: best` they are those of the best step, with the last values of any that came only later.
        """
        metrics = curve.latest | curve.scored if curve.objective.at == "best" else curve.latest
        self.metrics = {name: value for name, value in metrics.items() if math.isfinite(value)}
        self.also_rungs = {name: dict(values) for name, values in curve.also_rungs.items()}

    def to_json(self) -> dict[str, Any]:
        stored = dict(vars(self))
        return {"state": stored.pop("_state").value, **stored} | {
            "rungs": _with_keys(str, self.rungs),
            "errors": _with_keys(str, self.errors),
            "also_rungs": {name: _with_keys(str, values) for name, values in self.also_rungs.items()},
            "checkpoint": self.checkpoint and vars(self.checkpoint),
            "pruned": self.pruned and self.pruned.to_json(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        fields = dict(stored)
        state = TrialState(fields.pop("state"))
        fields["rungs"] = _with_keys(int, fields["rungs"])
        fields["errors"] = _with_keys(int, fields.get("errors", {}))
        fields["also_rungs"] = {
            name: _with_keys(int, one) for name, one in fields.get("also_rungs", {}).items()
        }
        fields["lessons"] = [Lesson(*one) for one in fields.get("lessons", ())]
        if checkpoint := fields.get("checkpoint"):
            fields["checkpoint"] = Checkpoint(**checkpoint)
        if pruned := fields.get("pruned"):
            fields["pruned"] = Pruned(pruned["rung"], pruned["value"], pruned["cut"])
        return cls(state, **fields)


def _with_keys(kind: type, by_rung: dict[Any, Any]) -> dict[Any, Any]:
    return {kind(rung): value for rung, value in by_rung.items()}
