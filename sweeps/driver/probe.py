"""Runs trials for a few steps, to learn how fast they go. Nothing of it is recorded."""

import dataclasses
import math
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.hardware import Shape
from ..core.messages import Assignment, Ended, Event, Order, Saved
from ..core.scoring.curve import Curve, Report
from ..core.state import TrialState
from ..planning.plan import Plan
from ..planning.points import PlannedTrial
from .sweep_trial import LayoutChoice
from .trial_source import Reservation

_SECONDS = 3
_REPORTS = 3
_PATIENCE_SECONDS = 300
_SECONDS_WITHOUT_TOTAL = 20
"""From a trial's first report. One that ends by then is timed whole."""


@dataclass
class ProbeResult:
    """One trial to probe in one layout, and what was measured of it."""

    trial: PlannedTrial
    choice: LayoutChoice
    pace: float | None = None
    """The seconds that the whole trial would take, once it has started."""
    start_seconds: float = 0.0
    checkpoint_bytes: int = 0
    ended: Ended | None = None
    is_given_up: bool = False
    """It was stopped, since it did not say how long it is."""


class Probe:
    """The `TrialSource` of a probe. With `saves`, each trial also writes a checkpoint if it can.

    It ends when a trial's reports give no total, or when none has come for a long time.
    """

    def __init__(
        self, probes: Sequence[ProbeResult], plan: Plan, scratch: Path, cache: Path, saves: bool
    ) -> None:
        self._plan, self._scratch, self._cache = plan, scratch, cache
        self._stop = Order.SUSPEND if saves else Order.CANCEL
        self._waiting = deque(probes)
        self._patience = math.inf if plan.built_in else _PATIENCE_SECONDS  # a built-in task always reports
        self._first_reports: dict[str, float] = {}
        """When each trial's came."""
        self._reserved: dict[str, ProbeResult] = {}
        self._running: dict[str, tuple[ProbeResult, float, list[Report]]] = {}

    @property
    def is_done(self) -> bool:
        return not (self._waiting or self._reserved or self._running)

    def _shape(self, probe: ProbeResult) -> Shape:
        return self._plan.placement.shape(probe.choice.layout)

    def demand(self) -> Mapping[Shape, int]:
        return Counter(map(self._shape, self._waiting))

    def state_of(self, trial_id: str) -> TrialState:
        return TrialState.RUNNING if trial_id in self._running else TrialState.COMPLETED

    def take_ended(self) -> list[str]:
        return []

    def tick(self, held: Mapping[Shape, int]) -> None:
        pass

    def reserve(self, shape: Shape) -> Reservation | None:
        probe = next((one for one in self._waiting if self._shape(one) == shape), None)
        if probe is None:
            return None
        self._waiting.remove(probe)
        self._reserved[name := f"{probe.trial.id}-{len(self._waiting)}"] = probe
        return Reservation(name, probe.trial.point)

    def start(self, trial_id: str, gang: int) -> Assignment:
        probe = self._reserved.pop(trial_id)
        (self._scratch / trial_id).mkdir()
        self._running[trial_id] = probe, time.time(), []
        return Assignment(
            trial_id,
            probe.trial.params | probe.choice.overrides,
            dataclasses.asdict(probe.choice.layout),
            str(self._scratch / trial_id),
            self._plan.prepare(probe.trial, self._cache).inputs,
            Curve(self._plan.objective),
        )

    def handle(self, trial_id: str, events: Sequence[Event]) -> Order | None:
        probe, began, reports = self._running[trial_id]
        if any(isinstance(event, Report) for event in events):
            self._first_reports.setdefault(trial_id, time.time())
        for event in events:
            if isinstance(event, Report) and event.total:
                reports.append(event)
                first = reports[0]  # what comes before it is the start, which a warm gang does not pay
                if event.step > first.step:
                    probe.pace = (event.time - first.time) * event.total / (event.step - first.step)
                    probe.start_seconds = max(0, first.time - began - probe.pace * first.step / event.total)
            elif isinstance(event, Saved):
                probe.checkpoint_bytes = event.bytes
            elif isinstance(event, Ended):
                del self._running[trial_id]
                probe.ended = event
                if probe.pace is None and not (event.error or event.stopped):
                    probe.pace = time.time() - began
        if not (reports or probe.ended) and time.time() > self._deadline(trial_id, began):
            probe.is_given_up = True
            self._waiting.clear()
            return Order.CANCEL
        is_enough = probe.pace and len(reports) >= _REPORTS and reports[-1].time - reports[0].time >= _SECONDS
        return self._stop if is_enough else None

    def _deadline(self, trial_id: str, began: float) -> float:
        """For a report with a total."""
        first = self._first_reports.get(trial_id)
        return began + self._patience if first is None else first + _SECONDS_WITHOUT_TOTAL
