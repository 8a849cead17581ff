"""One stretch of a trial on one gang: from its start or a checkpoint, until it pauses, fails or ends."""

import time
from dataclasses import dataclass

from ...core.evaluations import EvaluationPlan
from ...core.scoring.curve import Curve, Report
from ...core.state import Pruned
from ..sweep_trial import SweepTrial


@dataclass
class Attempt:
    """A running trial: its curve so far, the orders that it was given, and its timings."""

    trial: SweepTrial
    curve: Curve
    restore: str | None
    first_step: int
    pruned: Pruned | None = None
    is_cancelled: bool = False
    is_suspended: bool = False
    """It was told to save and stop."""
    is_overdue: bool = False
    """It has passed `limits.time`."""
    can_save: bool = False
    """As far as is known."""
    report_gap: float = 0.0
    """The longest time between two of its reports."""
    evaluations: EvaluationPlan | None = None
    is_warm: bool = False
    start_seconds: float | None = None
    """From having its ranks to its first step. That is known once two reports have shown its pace."""

    def __post_init__(self) -> None:
        self.counted_at = self.recorded_at = time.monotonic()
        saved = self.trial.status.checkpoint
        self.seconds = saved.seconds if saved else 0.0
        """What `limits.time` counts: this attempt, and those that led up to its checkpoint."""
        self._reported_at: float | None = None
        self._placed: tuple[float, float] | None = None
        self._first_report: tuple[float, float] | None = None
        """Each has a time, and the progress by then."""

    def count_time(self) -> float:
        """Adds the seconds since the last call to the trial's, and returns them."""
        status, before, self.counted_at = self.trial.status, self.counted_at, time.monotonic()
        status.seconds += self.counted_at - before
        self.seconds += self.counted_at - before
        status.spans[-1][2] = round(time.time(), 2)
        return self.counted_at - before

    def place(self, is_warm: bool) -> None:
        """Notes that it has its ranks. It is called again for each further command."""
        self._placed, self.is_warm = self._placed or (time.time(), self.curve.progress), is_warm
        if is_warm:
            self._reported_at = time.time()

    def add(self, report: Report) -> None:
        self.curve.add(report)
        if self._reported_at is not None:
            self.report_gap = max(self.report_gap, report.time - self._reported_at)
        self._reported_at = report.time
        status, progress = self.trial.status, self.curve.progress
        status.follow(self.curve)
        if self._first_report is None:
            self._first_report = (report.time, progress) if report.total else None
            if self.is_warm and self._placed:  # on new ranks, the imports would be in it
                status.pace = _pace(self._placed, report.time, progress) or status.pace
        elif (pace := _pace(self._first_report, report.time, progress)) is not None:
            status.pace = pace
            if self._placed:
                seconds, share = (a - b for a, b in zip(self._first_report, self._placed, strict=True))
                self.start_seconds = max(0.0, seconds - pace * share)

    @property
    def has_reached_its_end(self) -> bool:
        """Whether its last step is reported, and scored or saved. Without a total that cannot be known."""
        curve = self.curve
        return curve.progress == 1 and curve.step in (curve.evaluated_at, self.trial.saved_step)

    @property
    def may_have_missed_evaluation(self) -> bool:
        """Whether it was resumed with nothing left to train, and returned with no score for its end."""
        curve = self.curve
        is_end_scored = curve.evaluated_at == curve.step and curve.progress in (0, 1)
        return 0 < self.first_step == curve.step and not is_end_scored


def _pace(origin: tuple[float, float], now: float, progress: float) -> float | None:
    """The seconds that a whole schedule would take."""
    return max(0.0, now - origin[0]) / (progress - origin[1]) if progress > origin[1] else None
