"""How a run tells of its progress."""

import sys
from typing import Protocol

from ..results import Results, TrialResult


class Observer(Protocol):
    def note(self, text: str) -> None:
        """Something that the user should read."""

    def begin(self, results: Results) -> None:
        """The trials as they stand before any is started."""

    def update(self, trial: TrialResult) -> None:
        """A trial has started, moved on or ended."""

    def page(self, results: Results) -> str | None:
        """The report as HTML, for MLflow's parent run."""


class PlainObserver:
    """What a script or a notebook gets: the notes, and a line for each trial that ends."""

    def note(self, text: str) -> None:
        print(text, file=sys.stderr)

    def begin(self, results: Results) -> None:
        self.note(f"Sweep {results.name} in {results.dir}")

    def update(self, trial: TrialResult) -> None:
        if trial.is_finished:
            self.note(str(trial))

    def page(self, results: Results) -> None:
        return None
