"""Runs trials for a few steps, to learn how fast they go. Nothing of it is recorded."""

import dataclasses
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.curve import Curve, Report
from ..core.hardware import Shape
from ..core.messages import Assignment, Ended, Event, Order, Saved
from ..gangs.config import GangConfig
from ..planning.plan import Plan
from ..planning.points import PlannedTrial
from ..store.checkpoints import FolderStore
from .auto_layout import LayoutChoice

_SECONDS = 3
_REPORTS = 3


@dataclass
class ProbeResult:
    trial: PlannedTrial
    fit: LayoutChoice
    pace: float | None = None
    """The seconds that the whole trial would take, once it has started."""
    start_seconds: float = 0.0
    checkpoint_bytes: int = 0
    ended: Ended | None = None


class Probe:
    """Is a `TrialSource`. With `saves`, each trial also writes a checkpoint if it can."""

    def __init__(
        self,
        plan: Plan,
        gang_config: GangConfig,
        probes: Sequence[ProbeResult],
        scratch: Path,
        cache: Path,
        saves: bool,
    ) -> None:
        self.plan, self._scratch, self._cache = plan, scratch, cache
        self.gang_config = dataclasses.replace(
            gang_config, waits_at_rungs=False, keeps_final=saves, store=FolderStore(scratch)
        )
        self._stop = Order.SUSPEND if saves else Order.CANCEL
        self._waiting = deque(probes)
        self._running: dict[str, tuple[ProbeResult, float, list[Report]]] = {}

    @property
    def is_done(self) -> bool:
        return not (self._waiting or self._running)

    def demand(self) -> Mapping[Shape, int]:
        return Counter(self.plan.shape(one.fit.layout) for one in self._waiting)

    def expects(self, shape: Shape) -> bool:
        return False

    def tick(self, held: Mapping[Shape, int]) -> None:
        pass

    def claim(self, shape: Shape, gang: int) -> Assignment | None:
        probe = next((one for one in self._waiting if self.plan.shape(one.fit.layout) == shape), None)
        if probe is None:
            return None
        self._waiting.remove(probe)
        trial, name = probe.trial, f"{probe.trial.id}-{len(self._waiting)}"
        (self._scratch / name).mkdir()
        self._running[name] = probe, time.time(), []
        return Assignment(
            name,
            trial.params | probe.fit.overrides,
            dataclasses.asdict(probe.fit.layout),
            str(self._scratch / name),
            self.plan.prepare(trial, self._cache).inputs,
            Curve(self.plan.objective),
        )

    def handle(self, trial_id: str, events: Sequence[Event]) -> Order | None:
        probe, began, reports = self._running[trial_id]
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
        is_enough = probe.pace and len(reports) >= _REPORTS and reports[-1].time - reports[0].time >= _SECONDS
        return self._stop if is_enough else None
