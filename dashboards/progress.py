"""A run's progress: a line for each trial that ends and, on a terminal, the live view."""

import time
from collections.abc import Callable
from pathlib import Path

from rich.console import RenderableType
from rich.live import Live

from sweeps.results import Results, TrialResult, TrialState, counted

from .live import live_view
from .terminal import STYLES, console

_PIPED_SECONDS = 30
_WATCH_SECONDS = 1


class Progress:
    """Writes to standard error."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._results: Results | None = None
        self._trials: dict[str, TrialResult] = {}
        self._finished = self._total = 0
        self._began = self._printed = time.monotonic()
        self._live = Live(
            console=self._console, get_renderable=self._render, refresh_per_second=2, transient=True
        )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        self._live.stop()

    def note(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def begin(self, results: Results) -> None:
        self._results, self._trials = results, {trial.id: trial for trial in results.trials}
        self._total = len(results.trials) + results.to_sample
        self._finished = sum(trial.is_finished for trial in results.trials)
        profile = f", profile {results.profile}" if results.profile else ""
        left = f"{self._total - self._finished} to run" if self._finished < self._total else "nothing to run"
        self.note(
            f"Sweep {results.name}{profile}, in {results.dir}: {counted(self._total, 'trial')}, {left}."
        )
        if self._console.is_terminal:
            self._live.start()

    def update(self, trial: TrialResult) -> None:
        before, self._trials[trial.id] = self._trials.get(trial.id), trial
        self._total += trial.is_added and not before
        newly_finished = trial.is_finished - bool(before and before.is_finished)
        self._finished += newly_finished
        is_overdue = not self._console.is_terminal and time.monotonic() - self._printed > _PIPED_SECONDS
        if newly_finished > 0 or (is_overdue and trial.state == TrialState.RUNNING):
            self._printed = time.monotonic()
            self._console.print(
                f"[{self._finished}/{self._total}] {trial}", style=STYLES.get(trial.state), soft_wrap=True
            )

    def _render(self) -> RenderableType:
        if self._results is None:
            return ""
        return live_view(
            self._results, self._trials.copy().values(), self._total, time.monotonic() - self._began
        )


def watch_sweep(folder: Path, is_running: Callable[[], bool]) -> None:
    """Follows a sweep that another process runs, until that ends."""
    with Progress() as progress:
        progress.begin(Results.load(folder))
        while is_running():
            time.sleep(_WATCH_SECONDS)
            for trial in Results.load(folder).trials:
                progress.update(trial)
