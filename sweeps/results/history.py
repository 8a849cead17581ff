"""What a trial reported and printed as it ran, cut down to what a page can hold."""

import contextlib
import json
import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.evaluations import sample_of
from ..core.scoring.curve import Curve, Report
from ..core.secrets.names import SECRET_NAME
from ..core.secrets.redaction import HIDDEN, Redactor
from ..core.state import TrialState
from ..scripts.logs.tail import ends_of_logs
from ..store.secrets.record import read_fingerprints, trial_redactor
from ..store.trial_folder import TrialFolder
from . import Results, TrialResult
from .trial_result import reports_of

Series = tuple[list[int], list[float]]
"""Steps, and the finite value at each."""


@dataclass(frozen=True)
class History:
    """A trial's curves, thinned for a page."""

    series: dict[str, Series]
    """By metric."""
    total: int | None
    """The steps of its whole schedule, if that is known."""
    diverged_at: int | None
    """A step."""


def history(results: Results, trial: TrialResult, most_points: int) -> History:
    """Reads a trial's curves, which share `most_points`.

    A short series stays whole, and leaves the rest to the longer ones.
    """
    reports = reports_of(trial)
    whole: dict[str, dict[int, float]] = {}
    for report in reports:
        for name, value in report.metrics.items():
            if math.isfinite(value):
                whole.setdefault(name, {})[report.step] = value
    kept = {}
    for place, name in enumerate(sorted(whole, key=lambda name: len(whole[name]))):
        kept[name] = thinned(whole[name], most_points // (len(whole) - place))
        most_points -= len(kept[name][0])
    total = next((one.total for one in reversed(reports) if one.total), None)
    if reports and trial.state == TrialState.COMPLETED:
        total = total or reports[-1].step
    diverged_at = _diverged_at(results, reports) if trial.state == TrialState.DIVERGED else None
    return History({name: kept[name] for name in whole}, total, diverged_at)


def progress_now(trial: TrialResult) -> TrialResult:
    """A running trial with the progress of its last report, which the journal has only every few seconds."""
    folder = TrialFolder(trial.dir)
    with contextlib.suppress(OSError, IndexError):
        last = folder.read_reports(max(0, folder.reports.stat().st_size - 8192))[0][-1]
        if last.total and last.step and trial.start_time:
            progress, status = min(1.0, last.step / last.total), trial.details.status
            pace = status.pace or (last.time - status.spans[-1][1]) / progress
            return replace(
                trial, progress=progress, details=replace(trial.details, status=replace(status, pace=pace))
            )
    return trial


def answers(trial: TrialResult, most: int) -> list[tuple[str, ...]]:
    """Some of the answers that a trial has generated: each one's prompt, its reference and its text.

    They are of the rows that come first in every sample, so that pruned trials have the same ones.
    """
    try:
        listed = json.loads((TrialFolder(trial.dir).artifacts / "answers.json").read_bytes())
        by_row = {one["row"]: (one["prompt"], one["reference"], one["text"]) for one in listed}
        rows, redact = sample_of(max(by_row) + 1, most), Redactor()
        return [tuple(map(redact, by_row[row])) for row in rows if row in by_row]
    except (OSError, ValueError, KeyError, TypeError):  # there are none, or the file is a function's own
        return []


def thinned(by_step: dict[int, float], most: int) -> Series:
    """At most so many points of a series.

    It keeps both ends, and the lowest and the highest value of each stretch, so that no spike is lost.
    """
    steps, values = list(by_step), list(by_step.values())
    stretches = max(1, (most - 2) // 2)
    if len(steps) <= 2 + 2 * stretches:
        return steps, values
    width = math.ceil(len(steps) / stretches)
    rows = np.array(values + values[-1:] * (-len(values) % width)).reshape(-1, width)
    starts = np.arange(len(rows)) * width
    places = sorted(
        {0, len(steps) - 1, *(starts + rows.argmin(1)).tolist(), *(starts + rows.argmax(1)).tolist()}
    )
    return [steps[place] for place in places], [values[place] for place in places]


def _diverged_at(results: Results, reports: list[Report]) -> int | None:
    curve = Curve(results.objective)
    for report in reports:
        curve.add(report)
        if curve.divergence:
            return report.step
    return None


class LogEnds:
    """Gives the end of a trial's log without the secrets that a script may have printed.

    The run stores that after each attempt. For a trial that is running, the log itself is read. It is
    withheld if the sweep has secrets and the trial has no record of them.
    """

    def __init__(self, results: Results) -> None:
        self._redact = Redactor()
        self._with_secrets = {part.name for part in results.details.parts or (results,) if _has_secrets(part)}

    def of(self, trial: TrialResult) -> str | None:
        """The end of that trial's log, or None if it is withheld."""
        if trial.state == TrialState.PENDING:
            return ""
        folder = TrialFolder(trial.dir)
        if trial.state != TrialState.RUNNING and folder.log_end.exists():
            return self._redact(folder.log_end.read_text(encoding="utf-8", errors="replace"))
        end = ends_of_logs(folder.log(0), folder.log(trial.details.ranks - 1))
        if end and trial.sweep in self._with_secrets and read_fingerprints(folder) is None:
            return None
        return end and trial_redactor(folder)(end)


def _has_secrets(results: Results) -> bool:
    settings = results.details.manifest.settings
    written = json.dumps(settings.to_json())
    return HIDDEN in written or "${env." in written or any(map(SECRET_NAME.search, settings.env))
