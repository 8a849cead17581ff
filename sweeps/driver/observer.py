"""Who hears of a run's progress: an observer that shows it to the user, and mirrors that copy the journal."""

import sys
from collections.abc import Sequence
from typing import Protocol

from ..results import Results, TrialResult
from ..store.journal import StoredTrial
from .registry import TrialRegistry
from .sweep_trial import SweepTrial


class Observer(Protocol):
    def note(self, text: str) -> None:
        """Something that the user should read."""

    def begin(self, results: Results) -> None:
        """The trials as they stand before any is started."""

    def update(self, trial: TrialResult) -> None:
        """A trial has started, moved on or ended."""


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
    """Tells the observer and the mirrors."""

    def __init__(self, registry: TrialRegistry, observer: Observer, mirrors: Sequence[Mirror]) -> None:
        self._registry, self._observer, self._mirrors = registry, observer, mirrors
        self._noted: set[str] = set()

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
