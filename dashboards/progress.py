"""A run's progress: a line for each trial that ends and, on a terminal, bars for those that are running."""

import time

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sweeps.results import Results, TrialResult

from .terminal import STYLES, console, duration, number

_MAX_BARS = 8
_PIPED_SECONDS = 30


class Progress:
    """Writes to standard error."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._results: Results | None = None
        self._running: dict[str, TrialResult] = {}
        self._finished = self._total = 0
        self._best: TrialResult | None = None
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
        self._results, self._best = results, results.best
        self._total = len(results.trials) + results.to_sample
        self._finished = sum(trial.is_finished for trial in results.trials)
        profile = f", profile {results.profile}" if results.profile else ""
        left = f"{self._total - self._finished} to run" if self._finished < self._total else "nothing to run"
        self.note(f"Sweep {results.name}{profile}, in {results.dir}: {self._total} trials, {left}.")
        if self._console.is_terminal:
            self._live.start()

    def update(self, trial: TrialResult) -> None:
        assert self._results
        # Replaced whole, since the live view reads it from another thread.
        running = self._running | {trial.id: trial}
        self._running = {key: other for key, other in running.items() if other.state == "running"}
        if trial.is_finished:
            self._finished += 1
            cost, best = self._results.objective.cost, self._best
            if trial.state == "completed" and (not best or cost(trial.score or 0) < cost(best.score or 0)):
                self._best = trial
        is_overdue = not self._console.is_terminal and time.monotonic() - self._printed > _PIPED_SECONDS
        if trial.is_finished or is_overdue:
            self._printed = time.monotonic()
            line = f"[{self._finished}/{self._total}] {trial}"
            self._console.print(line, style=STYLES.get(trial.state), soft_wrap=True)

    def _render(self) -> RenderableType:
        if self._results is None:
            return ""
        bars = Table.grid(padding=(0, 1))
        for trial in list(self._running.values())[:_MAX_BARS]:
            latest = trial.metrics.get("loss")
            detail = f"loss {number(latest)}" if latest is not None else number(trial.score) or "starting"
            name = Text(trial.name, no_wrap=True, overflow="ellipsis")
            bars.add_row(name, ProgressBar(1, trial.progress, width=20), f"{trial.progress:4.0%}", detail)
        metric = self._results.objective.metric
        best = f", best {metric} {number(self._best.score)}" if self._best else ""
        counts = f"{self._finished} of {self._total} done, {len(self._running)} running"
        return Group(bars, Text(f"{duration(time.monotonic() - self._began)}  {counts}{best}", style="bold"))
