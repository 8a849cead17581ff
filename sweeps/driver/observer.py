"""Who hears of a run's progress: an observer that shows it to the user, and mirrors that copy the journal."""

import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from ..core.durability import write_json
from ..core.hardware import Shape
from ..results import Results, TrialResult
from ..store.journal import StoredTrial
from .registry import TrialRegistry
from .sweep_trial import SweepTrial

_PATIENCE_SECONDS = 30
"""How long trials wait for resources that others hold, before the user is told."""


class Observer(Protocol):
    """Shows a run's progress to the user."""

    def note(self, text: str) -> None:
        """Shows something that the user should read."""

    def begin(self, results: Results) -> None:
        """Takes the trials as they stand before any is started."""

    def update(self, trial: TrialResult) -> None:
        """Takes a trial that has started, moved on or ended."""


class PlainObserver:
    """What a script or a notebook gets: the notes, and a line for each trial that ends."""

    def note(self, text: str) -> None:
        print(text, file=sys.stderr)

    def begin(self, results: Results) -> None:
        self.note(f"Sweep {results.name} in {results.dir}")

    def update(self, trial: TrialResult) -> None:
        if trial.is_finished:
            self.note(str(trial))


class Mirror(Protocol):
    """A copy of the journal elsewhere, such as in MLflow. Only `wait` may block."""

    def start(self) -> None: ...

    def update(self, trial: StoredTrial) -> None: ...

    def finish_soon(self, results: Results) -> None: ...

    def wait(self, deadline: float) -> None: ...


class Announcer:
    """Tells the observer and the mirrors what happens, and `sweep results` what trials wait for."""

    def __init__(self, registry: TrialRegistry, observer: Observer, mirrors: Sequence[Mirror]) -> None:
        self._registry, self._observer, self._mirrors = registry, observer, mirrors
        self._placement = registry.plan.placement
        self._noted: set[str] = set()
        self._waiting: dict[str, str] | None = None
        self._held_at = time.monotonic()

    def note(self, text: str) -> None:
        self._observer.note(text)

    def note_once(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._observer.note(text)

    def mirror(self, stored: StoredTrial) -> None:
        for mirror in self._mirrors:
            mirror.update(stored)

    def publish(self, trial: SweepTrial) -> None:
        assert trial.stored
        self._observer.update(self._registry.result(trial))
        self.mirror(trial.stored)

    def publish_waiting(self, demand: Iterable[Shape], held: Mapping[Shape, int]) -> None:
        """Writes down the gangs that trials wait for. `held` counts those that this sweep has."""
        waiting = {str(shape.ranks): self._waits_for(shape, held.get(shape, 0)) for shape in demand}
        if waiting != self._waiting:
            self._waiting = waiting
            write_json(self._registry.folder.activity, {"waiting": waiting}, is_disposable=True)
        if held or not waiting:
            self._held_at = time.monotonic()
        elif time.monotonic() - self._held_at > _PATIENCE_SECONDS:
            self.note_once(f"Waiting for {next(iter(waiting.values()))}.")

    def _waits_for(self, shape: Shape, held: int) -> str:
        name = self._placement.device.upper()
        amount = self._placement.resources(shape)[name]
        where = "on one node" if shape.nodes == 1 else f"on each of {shape.nodes} nodes"
        why = "in use by other trials of this sweep" if held else "which the cluster does not have free"
        return f"{amount:g} {name}{'s' * (amount != 1)} {where}, {why}"
