"""The live view of a sweep: the trials that matter now, and where the whole stands."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from sweeps.results import Results, TrialResult, TrialState, can_win, rank
from sweeps.results.insights import devices, share_saved

from .answer import named_score
from .scores import sample_note, score_text
from .terminal import STYLES, duration, harmless, number

_MAX_ROWS = 12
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
            sparkline(list(trial._rungs.values())),
        )
    best = next((trial for trial in begun if can_win(trial, results.objective)), None)
    lines = [_counts(known, total), _usage(results, known, total, seconds)]
    if best:
        lines.append(f"best {named_score(results, best)}: {best.name}")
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


def _usage(results: Results, trials: list[TrialResult], total: int, seconds: float) -> str:
    kind, count = devices(results)
    running = [trial for trial in trials if trial.state == TrialState.RUNNING]
    ranks = sum(trial._ranks for trial in running)
    parts = [duration(seconds), f"{min(ranks, count or ranks)} of {count or ranks} {kind.upper()}s"]
    if running and (paces := [trial._pace for trial in trials if trial._pace]):
        usual = fmean(paces)
        left = sum((one._pace or usual) * (1 - one.progress) for one in trials if not one.is_finished)
        parts.append(f"at most {duration((left + usual * (total - len(trials))) / len(running))} left")
    if saved := share_saved(trials):
        parts.append(f"{saved:.0%} of compute saved")
    return ", ".join(parts)
