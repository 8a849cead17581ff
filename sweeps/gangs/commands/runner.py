"""Runs a trial's commands one after another, and turns what they print into reports."""

import dataclasses
import math
import time

from ...core.faults import BROKEN_CONNECTION
from ...core.messages import Ended, Noted, Order, Placed
from ...core.scoring.curve import Report
from ...core.scoring.objective import further_metrics
from ...scripts.hooks.protocol import HookSettings
from ...scripts.job import Job
from ...scripts.logs.merging import Merger
from ...scripts.logs.summary import note_on_test_set
from ..processes import ending
from ..rank_messages import GangFailure
from ..runner import Runner
from .execution import CommandStatus, Exit

_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 1
"""How long after a worker's failure the others are waited for, to see which was first."""


class CommandRunner(Runner):
    _was_signalled = _is_restoring = False
    """A script is restoring from its start until its hook has put a checkpoint back."""

    def run(self, job: Job) -> Ended:
        total, epochs = job.total_and_epochs(self.assignment.params)
        self._merger = self._make_merger(job, math.ceil(total) if total else None, epochs)
        if job.allows_hooks:
            settings = self._hook_settings(job)
            self._nodes.each(lambda node: node.open_hooks(settings, self._is_restoring))
        if job.resume:
            self._nodes.each(lambda node: node.watch_checkpoints(job.resume_pattern, self._curve.step))
        self._free_port = self._nodes.first.claim_port("script")
        for number in range(len(job.launches)):
            if not self._run_one(job, number):
                return Ended(stopped=True)
        handled = self._nodes.each(lambda node: node.was_signalled())
        return Ended(was_signalled=self._was_signalled or any(handled))

    def _hook_settings(self, job: Job) -> HookSettings:
        objective, assignment = self._curve.objective, self.assignment
        return HookSettings(
            objective=objective.metric,
            prunes=self._waits_at_rungs,
            may_save=job.hook_saves and assignment.hook_may_save,
            evaluations=vars(assignment.evaluations) if assignment.evaluations else None,
            further_metrics=list(further_metrics(objective)),
            mode=objective.mode,
            may_evaluate=assignment.hook_may_evaluate,
            resumes_itself=bool(job.resume),
            inexact=job.allows_inexact,
        )

    def _make_merger(self, job: Job, total: int | None, epochs: float | None) -> Merger:
        return Merger(total, epochs, self._curve.step)

    def _poll(self, is_main: bool) -> list[CommandStatus]:
        return self._nodes.each(lambda node: node.poll())

    def _goes_on(self) -> bool:
        return not self._interruption

    def _run_one(self, job: Job, number: int) -> bool:
        """False when the command was stopped."""
        nodes = self._nodes
        master, port = nodes.first.share.address, nodes.first.claim_port()
        started = nodes.each(lambda node: node.start_command(number, master, port, self._free_port))
        self._emit(Placed([pid for pids, _ in started for pid in pids], port, nodes.first.devices, False))
        workers = {rank for _, ranks in started for rank in ranks}
        self._heard_at, failed_at = time.monotonic(), math.inf
        while self._goes_on():
            polled = self._poll(is_main=number == job.main)
            exits = [one for own in polled for one in own.exits]
            is_done = {one.rank for one in exits if not one.status} == workers
            if not self._take(polled, may_stop=not is_done):
                return False
            is_over = all(own.status is not None for own in polled)
            if job.resume and number == job.main and not any(own.is_behind for own in polled):
                self._note_step(is_over or any(one.status for one in exits), is_done)
            if lost := [one.rank for one in exits if not one.has_log]:
                raise GangFailure(f"the log of rank {lost[0]} was deleted while it ran", fault="deleted")
            if is_over and is_done:
                self._was_signalled |= any(one.was_told for one in exits)
                nodes.each(lambda node: node.end_processes())
                return True
            if any(one.status for one in exits) or any(own.status for own in polled if not is_done):
                failed_at = min(failed_at, time.monotonic())
            if not any(own.is_behind for own in polled):
                if is_over or time.monotonic() > failed_at + _SETTLE_SECONDS:
                    raise self._failure(polled, exits, workers)
                self._check_silence()
                time.sleep(_POLL_SECONDS)
        self._terminate(job, workers, number == job.main)
        return False

    def _take(self, polled: list[CommandStatus], may_stop: bool) -> bool:
        readings = [one for own in polled for one in own.readings]
        for source, reading in sorted(readings, key=lambda one: one[0]):
            if (metric := self._curve.objective.metric) in reading.of_test_set:
                self._emit(Noted(note_on_test_set(metric)))
            report = self._merger.report(source, reading)
            if report and self._pass_on(report, False, may_stop) is Order.STOP:
                return False
        return True

    def _pass_on(self, report: Report, can_save: bool, may_stop: bool = True) -> Order:
        """The first report says which lessons the log is read with."""
        if new := [one for one in self.assignment.lessons if one not in self._curve.lessons]:
            report = dataclasses.replace(report, lessons=(*new, *report.lessons))
        return super()._pass_on(report, can_save, may_stop)

    def _note_step(self, is_over: bool, is_clean: bool) -> None:
        """Tells the nodes, which watch the script's own checkpoints."""
        self._nodes.each(lambda node: node.note_step(self._curve.step, is_over, is_clean))

    def _terminate(self, job: Job, workers: set[int], is_main: bool) -> None:
        """A script that can resume gets SIGTERM and the grace, in case it saves on that."""
        if self._interruption is Order.SUSPEND and job.resume:
            self._nodes.each(lambda node: node.ask_to_end())
            while time.monotonic() < self._deadline and [None] in self._nodes.each(
                lambda node: node.statuses()
            ):
                self._take(self._poll(is_main=True), may_stop=False)  # a hook may wait for an answer
                time.sleep(_POLL_SECONDS)
            self._take(polled := self._poll(is_main=True), may_stop=False)
            clean = {one.rank for own in polled for one in own.exits if not one.status}
            self._note_step(is_over=True, is_clean=is_main and clean == workers)

    def _failure(self, polled: list[CommandStatus], exits: list[Exit], workers: set[int]) -> GangFailure:
        def is_only_a_peer(one: Exit) -> bool:
            return one.was_told or bool(BROKEN_CONNECTION.search(self._nodes.of(one.rank).tail(one.rank)))

        memory = next(filter(None, (own.memory_error for own in polled)), None)
        silent = sorted(workers - {one.rank for one in exits})
        failed = sorted((one for one in exits if one.status), key=lambda one: (is_only_a_peer(one), one.time))
        status = next((own.status for own in polled if own.status is not None), None)
        if failed and not (silent and status is not None and is_only_a_peer(failed[0])):
            rank, cause = failed[0].rank, f"rank {failed[0].rank} {ending(failed[0].status)}"
        else:
            rank = silent[0]
            cause = f"the launcher {ending(status or 0)} before rank {rank} had finished"
        return GangFailure(
            f"{cause}: {memory}" if memory else cause, rank, fault="memory" if memory else None
        )
