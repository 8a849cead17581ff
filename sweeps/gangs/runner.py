"""What running a function and running a command have in common: the driver's orders, and time limits."""

import dataclasses
import math
import queue
import time
from collections.abc import Callable

from ..core.evaluations import EvaluationPlan, Sample, Timing
from ..core.messages import Answer, Assignment, AtRung, Event, Noted, Order, Saved
from ..core.scoring.curve import Report
from ..store.checkpoints import checkpoint_key
from .config import GangConfig
from .node import NodeGroup
from .rank_messages import GangFailure

_UNWIND_SECONDS = 0.5  # lets a function unwind even when limits.grace is 0


class Runner:
    def __init__(
        self, gang_config: GangConfig, assignment: Assignment, nodes: NodeGroup, emit: Callable[[Event], None]
    ) -> None:
        self.assignment = assignment
        self._config, self._nodes, self._emit = gang_config, nodes, emit
        self._curve = assignment.curve
        self._waits_at_rungs = gang_config.waits_at_rungs and assignment.may_prune
        self._evaluations = assignment.evaluations
        self._orders: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._interruption: Order | None = None
        self._deadline = float("inf")
        self._heard_at = time.monotonic()
        self._written = 0
        self._saved_at = time.monotonic()

    def order(self, order: Answer) -> None:
        if (order is Order.SUSPEND or order is Order.CANCEL) and self._interruption is None:
            self._interruption = order
            self._allow(self._config.grace)
        self._orders.put(order)

    def abandon(self) -> None:
        self._deadline, self._interruption = 0, Order.CANCEL
        self._orders.put(Order.CANCEL)

    def _allow(self, seconds: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + seconds)

    def _pass_on(self, report: Report, can_save: bool, may_stop: bool = True) -> Order:
        """Sends the report to the driver, and at a rung waits for its verdict."""
        if self._evaluations and self._evaluations.rows and self._curve.objective.metric in report.metrics:
            report = dataclasses.replace(report, sample=report.sample or Sample(self._evaluations.rows))
        is_rung = bool(self._curve.add(report)) and not report.is_final
        self._emit(report)
        if self._curve.divergence:
            return Order.STOP
        if is_rung and may_stop and self._waits_at_rungs and not self._interruption:
            self._emit(AtRung(can_save))
            order = self._orders.get()
            assert isinstance(order, Order)
            return order
        return self._interruption or Order.CONTINUE

    def _ask_for_evaluations(self, timing: Timing) -> EvaluationPlan:
        """A trial that is being stopped gets none."""
        if not self._interruption:
            self._emit(timing)
            if isinstance(plan := self._orders.get(), EvaluationPlan):
                self._evaluations = plan
        return self._evaluations or EvaluationPlan(rungs=())

    def _report_result(self, report: Report, if_different: str) -> None:
        """For what a trainable that has ended well declares to be its result. The note is for the user."""
        curve, before = self._curve, self._curve.score
        curve.add(report := dataclasses.replace(report, time=time.time(), is_summary=True))
        self._emit(report)
        if before is not None and not math.isclose(before, curve.score or 0, rel_tol=1e-6):
            self._emit(Noted(if_different))

    @property
    def _is_checkpoint_due(self) -> bool:
        return time.monotonic() - self._saved_at >= self._config.checkpoint_every

    def _begin_save(self, step: int) -> list[str]:
        """The folder that each node's ranks are to write into."""
        self._save_began_at = time.monotonic()
        self._config.store.remove(self.assignment.id, step)  # what an earlier attempt left half written
        return self._nodes.each(lambda node: node.begin_save(step))

    def _finish_save(self, step: int) -> Saved:
        self._nodes.each(lambda node: node.finish_save(step))
        store, trial = self._config.store, self.assignment.id
        size, checksums = store.size(trial, step), store.checksums(checkpoint_key(trial, step))
        self._saved_at = time.monotonic()
        return Saved(step, size, self._saved_at - self._save_began_at, checksums)

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline + _UNWIND_SECONDS:
            raise GangFailure("the ranks did not stop within limits.grace")

    def _check_silence(self) -> None:
        written = sum(self._nodes.each(lambda node: node.written()))
        if written != self._written:
            self._written, self._heard_at = written, time.monotonic()
        elif 0 < self._config.silence < time.monotonic() - self._heard_at:
            self._nodes.each(lambda node: node.dump_stacks())
            time.sleep(_UNWIND_SECONDS)
            cause = f"no report and no output for {self._config.silence:g} s (limits.silence)"
            raise GangFailure(f"{cause}; each rank's log ends with its stack", rank=0)
