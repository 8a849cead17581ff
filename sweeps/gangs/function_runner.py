"""Runs a function on a gang's ranks: merges their reports, has them save, and tells them when to stop.

A function may report a step's loss and then, in a second call, its evaluation. Resumed from a checkpoint, it
goes on with the next step. So a checkpoint counts only once its step's reports are known to be in.
"""

import dataclasses
import time
from typing import Any

from ..core.evaluations import Timing
from ..core.messages import Ended, Order, Saved
from ..core.scoring.curve import Report
from .rank_connections import RankConnections
from .rank_messages import GangFailure, Reply, Reported
from .runner import Runner

_RETURN_DIFFERS = (
    "The function returns another value than it last reported, and the one that it returns is its score."
)


class FunctionRunner(Runner):
    _has_saver = False
    _saved: Saved | None = None
    """The last checkpoint of this attempt."""
    _is_confirmed = True
    """Whether the driver has been told of it."""

    def run(self, ranks: RankConnections, reports_once_a_step: bool) -> Ended:
        self._saved_at = time.monotonic()
        self._saved_step = self._curve.step if self._curve.reports else None
        try:
            return self._answer_reports(ranks, reports_once_a_step)
        finally:
            if self._saved and not self._is_confirmed:
                self._config.store.remove(self.assignment.id, self._saved.step)

    def _answer_reports(self, ranks: RankConnections, reports_once_a_step: bool) -> Ended:
        stops_after_step = False
        while True:
            messages = self._gather(ranks)
            if all(isinstance(message, Ended) for message in messages):
                if not (stopped := any(message.stopped for message in messages)):
                    self._report_returned(messages)
                    self._confirm()
                return Ended(stopped=stopped, needs_new_ranks=any(one.needs_new_ranks for one in messages))
            if isinstance(messages[0], Timing):
                ranks.send([self._ask_for_evaluations(messages[0])])
                continue
            report = _merged(messages)
            if report.step != self._saved_step:
                self._confirm()
                if stops_after_step:
                    ranks.send([Reply(stop=True)])
                    continue
            self._has_saver = all(message.can_save for message in messages)
            order = self._pass_on(report, self._has_saver)
            if self._wants_checkpoint(report, order):
                self._save(ranks, report.step)
            elif self._saved and self._is_confirmed and report.step == self._saved.step:
                self._emit(self._saved)  # again, so that it counts this report too
            has_score = self._curve.objective.metric in report.metrics and not report.is_final
            if (has_score or reports_once_a_step) and order not in (Order.STOP, Order.CANCEL):
                self._confirm()
            if order is Order.SUSPEND and (report.is_final or not self._is_confirmed):
                order, stops_after_step = Order.CONTINUE, not report.is_final
            if order is not Order.CONTINUE:
                self._allow(self._config.grace)
            ranks.send([Reply(stop=order is not Order.CONTINUE)])

    def _report_returned(self, endings: list[Ended]) -> None:
        """As a last report, in which the lowest rank that gives a metric counts."""
        curve, metrics = self._curve, dict[str, float]()
        for ended in reversed(endings):
            metrics |= ended.returned.metrics(curve.objective, curve.latest)
        if metrics:
            self._report_result(Report(curve.step if curve.reports else 1, None, metrics), _RETURN_DIFFERS)

    def _confirm(self) -> None:
        if self._saved and not self._is_confirmed:
            self._is_confirmed = True
            self._emit(self._saved)

    def _wants_checkpoint(self, report: Report, order: Order) -> bool:
        if not self._has_saver or report.step == self._saved_step or order in (Order.STOP, Order.CANCEL):
            return False
        if report.is_final:
            return self._config.keeps_final
        return (
            self._is_checkpoint_due or order is not Order.CONTINUE or report.step in self.assignment.save_at
        )

    def _save(self, ranks: RankConnections, step: int) -> None:
        try:
            ranks.send([Reply(save_to=folder) for folder in self._begin_save(step)])
            if not all(isinstance(message, Saved) for message in self._gather(ranks)):
                raise GangFailure("`save` called `report` or ended the function", is_retryable=False)
            saved = self._finish_save(step)
        except (GangFailure, OSError):
            self._config.store.remove(self.assignment.id, step)  # it may have filled the disk
            raise
        self._saved, self._saved_step, self._is_confirmed = saved, step, False

    def _gather(self, ranks: RankConnections) -> list[Any]:
        self._heard_at = time.monotonic()
        self._check_deadline()
        return ranks.gather(self.watch)

    def watch(self) -> None:
        """Called while waiting. Raises GangFailure to end the wait."""
        self._check_deadline()
        if self._interruption and not self._has_saver:
            raise GangFailure("the trial was interrupted, and has nothing to save")
        self._check_silence()


def _merged(messages: list[Reported]) -> Report:
    """The ranks' reports as one. For each metric, the lowest rank that gives it counts."""
    steps = [message.report.step if isinstance(message, Reported) else None for message in messages]
    if len(set(steps)) > 1:
        doings = ", ".join(
            f"rank {rank} {'returned' if step is None else f'reported step {step}'}"
            for rank, step in enumerate(steps)
        )
        raise GangFailure(
            f"every rank must call `report` at the same steps, but {doings}", is_retryable=False
        )
    reports = [message.report for message in messages]
    metrics: dict[str, float] = {}
    for report in reports:
        metrics |= {name: value for name, value in report.metrics.items() if name not in metrics}
    total = next((report.total for report in reports if report.total), None)
    skipped = any(report.skipped for report in reports)
    return dataclasses.replace(reports[0], total=total, metrics=metrics, skipped=skipped)
