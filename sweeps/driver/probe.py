"""Runs trials for a few steps, to learn how fast they go. Nothing of it is recorded."""

import dataclasses
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.curve import Curve, Report
from ..core.hardware import Shape
from ..core.messages import Assignment, Charter, Ended, Event, Order, Saved
from ..planning.plan import Plan
from ..planning.points import PlannedTrial
from ..store.checkpoints import FolderStore
from .fitting import Fit

_SECONDS = 3
_REPORTS = 3


@dataclass
class Sounding:
    trial: PlannedTrial
    fit: Fit
    pace: float | None = None
    """The seconds that the whole trial would take, once it has started."""
    start_seconds: float = 0.0
    checkpoint_bytes: int = 0
    ended: Ended | None = None


class Probe:
    """Is a `Work`. With `saves`, each trial also writes a checkpoint if it can."""

    def __init__(
        self,
        plan: Plan,
        charter: Charter,
        soundings: Sequence[Sounding],
        scratch: Path,
        cache: Path,
        saves: bool,
    ) -> None:
        self.plan, self._scratch, self._cache = plan, scratch, cache
        self.charter = dataclasses.replace(
            charter, waits_at_rungs=False, keeps_final=saves, store=FolderStore(scratch)
        )
        self._stop = Order.SUSPEND if saves else Order.CANCEL
        self._waiting = deque(soundings)
        self._running: dict[str, tuple[Sounding, float, list[Report]]] = {}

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
        sounding = next((one for one in self._waiting if self.plan.shape(one.fit.layout) == shape), None)
        if sounding is None:
            return None
        self._waiting.remove(sounding)
        trial, name = sounding.trial, f"{sounding.trial.id}-{len(self._waiting)}"
        (self._scratch / name).mkdir()
        self._running[name] = sounding, time.time(), []
        return Assignment(
            name,
            trial.params | sounding.fit.overrides,
            dataclasses.asdict(sounding.fit.layout),
            str(self._scratch / name),
            self.plan.prepare(trial, self._cache).inputs,
            Curve(self.plan.objective),
        )

    def handle(self, trial_id: str, events: Sequence[Event]) -> Order | None:
        sounding, began, reports = self._running[trial_id]
        for event in events:
            if isinstance(event, Report) and event.total:
                reports.append(event)
                first = reports[0]  # what comes before it is the start, which a warm gang does not pay
                if event.step > first.step:
                    sounding.pace = (event.time - first.time) * event.total / (event.step - first.step)
                    sounding.start_seconds = max(
                        0, first.time - began - sounding.pace * first.step / event.total
                    )
            elif isinstance(event, Saved):
                sounding.checkpoint_bytes = event.bytes
            elif isinstance(event, Ended):
                del self._running[trial_id]
                sounding.ended = event
                if sounding.pace is None and not (event.error or event.stopped):
                    sounding.pace = time.time() - began
        is_enough = (
            sounding.pace and len(reports) >= _REPORTS and reports[-1].time - reports[0].time >= _SECONDS
        )
        return self._stop if is_enough else None
