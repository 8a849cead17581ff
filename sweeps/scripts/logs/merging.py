"""Joins the readings of a command's logs into the reports of one trial."""

import math
import time

from ...core.scoring.curve import Report
from .following import Source
from .formats.base import Reading

_STEPS_PER_EPOCH = 100
"""Where progress is known only in epochs."""


class Merger:
    """Gives each reading its step in the trial, and takes each metric from one source only."""

    def __init__(self, total: int | None, epochs: float | None, resumed_at: int) -> None:
        self._given_total, self._epochs, self._resumed_at = total, epochs, resumed_at
        self._total = total
        self._step = resumed_at
        self._steps: dict[Source, int] = {}
        self._givers: dict[str, tuple[Source, int]] = {}
        """For each metric, the source that counts and the last step that it was given at."""

    def report(self, source: Source, reading: Reading) -> Report | None:
        """The report for a reading, or None when it adds nothing."""
        step = self._place(source, reading)
        metrics = {
            name: value
            for name, value in reading.metrics.items()
            if name not in self._givers or self._counts(name, source, step)
        }
        if reading.skipped:
            metrics.pop("loss", None)
        if reading.has_lost_loss:
            metrics["loss"] = math.nan
        elif step < self._resumed_at and not reading.lessons:  # an earlier attempt has reported these steps
            return None
        self._givers |= dict.fromkeys(metrics, (source, step))
        self._step = max(self._step, step)
        lessons = tuple(reading.lessons)
        report = Report(self._step, self._total, metrics, time=time.time(), lessons=lessons)
        return report if metrics or lessons else None

    def _counts(self, name: str, source: Source, step: int) -> bool:
        giver, given_at = self._givers[name]
        return source == giver or (source < giver and step >= given_at)

    def _place(self, source: Source, reading: Reading) -> int:
        """A line with no step belongs to the last step of its file. With no steps at all, lines count."""
        self._total = self._given_total or reading.total_after(self._total)
        epoch = reading.metrics.get("epoch", math.nan)
        if reading.step is not None:
            self._steps[source] = reading.step
        elif self._epochs and math.isfinite(epoch) and source not in self._steps:
            self._total = max(1, round(self._epochs * _STEPS_PER_EPOCH))
            return round(epoch * _STEPS_PER_EPOCH)
        if self._steps:
            return self._steps.get(source, self._step)
        givers = [self._givers[name] for name in reading.metrics if name in self._givers]
        is_next = not self._step or (source, self._step) in givers
        return self._step + is_next
