"""A run's progress: a line for each trial that ends and, on a terminal, a live view of the whole."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sweeps.results import (
    Results,
    TrialResult,
    TrialState,
    best_setting,
    counted,
    following,
    point_name,
    rank,
)
from sweeps.results.insights import share_saved

from .answer import named_score
from .terminal import STYLES, console, duration, harmless, number, sample_note, score_text

_MAX_ROWS = 12
_PIPED_SECONDS = 30
_WATCH_SECONDS = 1
_BARS = "▁▂▃▄▅▆▇█"


def sparkline(values: Sequence[float]) -> str:
    low, high = min(values, default=0), max(values, default=0)
    return "".join(_BARS[round((value - low) / (high - low) * 7) if high > low else 3] for value in values)


def live_view(results: Results, trials: Iterable[TrialResult], total: int, seconds: float) -> RenderableType:
    """`trials` are as they stand now. Running ones come first, then the best of the rest."""
    known = list(trials)
    shown = (TrialState.COMPLETED, TrialState.PAUSED)
    ranked = [trial for trial in rank(known, results.objective) if trial.state in shown]
    begun = [trial for trial in known if trial.state == TrialState.RUNNING] + ranked
    rows = Table.grid(padding=(0, 1), expand=True)
    rows.add_column(ratio=1, no_wrap=True, overflow="ellipsis")
    for width in (9, 10, 4, 16, 10):
        rows.add_column(width=width, no_wrap=True, overflow="ellipsis")
    for trial in begun[:_MAX_ROWS]:
        rows.add_row(
            harmless(trial.name).replace("\n", " "),
            Text(trial.state, STYLES.get(trial.state, "")),
            ProgressBar(1, trial.progress, width=10),
            f"{trial.progress:4.0%}",
            _latest(trial, results.objective.metric),
            sparkline(list(trial.details.status.rungs.values())),
        )
    lines = [_counts(known, total), _usage(results, known, total, seconds)]
    if (best := best_setting(known, results.objective)) and len(best.trials) > 1:
        mean = f"mean {results.objective.metric} {number(best.score)}"
        lines.append(
            f"best {mean} after {len(best.completed)} of {len(best.trials)}: {point_name(best.point)}"
        )
    elif best:
        lines.append(f"best {named_score(results, best.completed[0])}: {best.completed[0].name}")
    lines += filter(None, [sample_note(begun[:_MAX_ROWS])])
    return Group(rows, *(Text(harmless(line), "bold", no_wrap=True, overflow="ellipsis") for line in lines))


def _latest(trial: TrialResult, metric: str) -> str:
    if trial.score is not None:
        return f"{metric[:8]} {score_text(trial)}"
    return f"loss {number(trial.metrics['loss'])}" if "loss" in trial.metrics else "starting"


def _counts(trials: list[TrialResult], total: int) -> str:
    states = Counter(trial.state for trial in trials)
    each = ", ".join(
        f"{states[state]} {state}" for state in TrialState if states[state] and state != TrialState.PENDING
    )
    return f"{sum(trial.is_finished for trial in trials)} of {total} done{': ' * bool(each)}{each}"


def seconds_left(trials: list[TrialResult], total: int) -> float | None:
    """Until all `total` trials have ended, if none is pruned. None unless some run, and a pace is known."""
    running = sum(trial.state == TrialState.RUNNING for trial in trials)
    if not (
        running and (paces := [trial.details.status.pace for trial in trials if trial.details.status.pace])
    ):
        return None
    usual, unfinished = fmean(paces), (one for one in trials if not one.is_finished)
    left = sum((one.details.status.pace or usual) * (1 - one.progress) for one in unfinished)
    return (left + usual * (total - len(trials))) / running


def _usage(results: Results, trials: list[TrialResult], total: int, seconds: float) -> str:
    kind, count = results.details.manifest.source.device, results.details.manifest.source.devices
    running = [trial for trial in trials if trial.state == TrialState.RUNNING]
    ranks = sum(trial.details.ranks for trial in running)
    parts = [duration(seconds), f"{min(ranks, count or ranks)} of {count or ranks} {kind.upper()}s"]
    if left := seconds_left(trials, total):
        parts.append(f"at most {duration(left)} left")
    if saved := share_saved(trials):
        parts.append(f"{saved:.0%} of compute saved")
    return ", ".join(parts)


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
        load = following(folder)
        progress.begin(load())
        while is_running():
            time.sleep(_WATCH_SECONDS)
            for trial in load().trials:
                progress.update(trial)
