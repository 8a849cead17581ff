"""The time and the device-hours that a run may spend, and when it must make sure of a winner.

Only a completed trial can win. So when there is just enough left to complete the likely winner, that trial
becomes urgent, and goes before all others. Until then a budget changes nothing.
"""

import math
import time
from collections.abc import Iterable

from ..core.scoring.objective import Objective, measured_shortfalls
from ..core.scoring.ranking import likely_winner, winner
from ..core.state import TrialState
from ..file.settings import Budget as BudgetSettings
from ..planning.plan import Plan
from .attempts.attempt import Attempt
from .sweep_trial import SweepTrial

_CLOSING_SECONDS = 8
"""For ending the gangs and Ray, and the last writes."""
_MARGIN, _MARGIN_SECONDS = 1.5, 2
"""On the time that the urgent trial is expected to take."""


def grace_within_budget(budget: BudgetSettings, grace: float) -> float:
    """How long a trial may take to save and end: `limits.grace`, or a twentieth of a small budget."""
    return min(grace, (budget.time or math.inf) / 20, (budget.device_hours or math.inf) * 3600 / 20)


def _seconds_to_complete(trial: SweepTrial) -> float:
    return (trial.status.pace or 0) * (1 - trial.progress)


class Budget:
    """Tracks the time and device-hours that a run has left, after what the `earlier` trials have spent."""

    def __init__(self, plan: Plan, earlier: Iterable[SweepTrial]) -> None:
        settings, grace = plan.settings.budget, plan.settings.limits.grace
        self._devices = devices = plan.placement.device_count
        spent = sum(trial.status.seconds * devices(trial.ranks) for trial in earlier)
        self.is_limited = bool(settings.time or settings.device_hours)
        self.deadline = plan.made_at + settings.time if settings.time else math.inf
        self._grace = grace_within_budget(settings, grace) + 1
        self._seconds_to_stop = min(self._grace, _MARGIN_SECONDS)
        self._closing = min(_CLOSING_SECONDS, (settings.time or math.inf) / 4)
        self._device_seconds = (settings.device_hours or math.inf) * 3600 - spent

    def spend(self, attempt: Attempt, save_seconds: float) -> None:
        """Counts the attempt's time since the last call, and learns how long a trial takes to stop."""
        seconds = attempt.count_time()
        self._device_seconds -= seconds * self._devices(attempt.trial.ranks)
        to_stop = seconds + max(seconds, attempt.report_gap) + save_seconds
        self._seconds_to_stop = min(self._grace, max(self._seconds_to_stop, to_stop))

    def _seconds_left(self) -> float:
        return self.deadline - self._closing - self._grace - time.monotonic()

    def _device_seconds_left(self, running: Iterable[Attempt]) -> float:
        """What is left for training, after the running trials have had time to hear of a stop and save."""
        held = sum(self._devices(one.trial.ranks) for one in running) or self._devices(1)
        return self._device_seconds - self._seconds_to_stop * held

    def is_used_up(self, running: Iterable[Attempt]) -> bool:
        return min(self._seconds_left(), self._device_seconds_left(running)) <= 0

    def needs_devices(self, trial: SweepTrial, running: Iterable[Attempt]) -> bool:
        """Whether other trials would spend the device-hours that this one needs to complete."""
        needed = (_MARGIN * _seconds_to_complete(trial) + _MARGIN_SECONDS) * self._devices(trial.ranks)
        return self._device_seconds_left(running) < needed

    def urgent(
        self,
        trials: Iterable[SweepTrial],
        running: list[Attempt],
        objective: Objective,
        so_far: SweepTrial | None,
    ) -> SweepTrial | None:
        """The trial that must go first from now on, if any. The one `so_far` gives way only to a better."""
        begun = [trial for trial in trials if trial.stored]
        best = winner(begun, objective)
        seconds, device_seconds = self._seconds_left(), self._device_seconds_left(running)
        candidates = {
            trial.id: trial
            for trial in begun
            if trial.state in (TrialState.RUNNING, TrialState.PAUSED)
            and _seconds_to_complete(trial) <= min(seconds, device_seconds / self._devices(trial.ranks))
        }
        seem_feasible = {
            key: one
            for key, one in candidates.items()
            if not any(measured_shortfalls(objective, one.metrics).values())
        }
        candidates = seem_feasible or candidates
        rivals = [best, *candidates.values()] if best else candidates.values()
        likely = candidates.get(likely_winner({one.id: one.status.rungs for one in rivals}, objective) or "")
        if so_far or not (likely and likely.status.pace):
            return so_far and (likely or so_far)
        is_late = seconds < _MARGIN * _seconds_to_complete(likely) + _MARGIN_SECONDS
        return likely if is_late or self.needs_devices(likely, running) else None
