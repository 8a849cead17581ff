"""Runs a trial's commands one after another, and turns what they print into reports."""

import math
import time

from ..core.faults import BROKEN_CONNECTION
from ..core.messages import Ended, GangFailure, Order, Placed
from ..core.template import Template
from ..scripts.job import Job, values_of
from ..scripts.logs.merging import Merger
from .command_execution import Exit, News
from .processes import ending
from .relay import Relay

_POLL_SECONDS = 0.05
_SETTLE_SECONDS = 1
"""How long after a worker's failure the others are waited for, to see which was first."""


class CommandRelay(Relay):
    def run(self, job: Job) -> Ended:
        total, epochs = self._number(job.total), self._number(job.epochs)
        self._merger = Merger(math.ceil(total) if total else None, epochs, self._curve.step)
        for number in range(len(job.launches)):
            if not self._run_one(number):
                return Ended(stopped=True)
        return Ended()

    def _number(self, template: str | None) -> float | None:
        return float(Template(template).value(values_of(self.assignment.params, {}))) if template else None

    def _run_one(self, number: int) -> bool:
        """False when the command was stopped."""
        hosts = self._hosts
        master, port = hosts.first.place.address, hosts.first.claim_port()
        started = hosts.each(lambda host: host.start_command(number, master, port))
        self._emit(Placed([pid for pids, _ in started for pid in pids], port, hosts.first.devices(), False))
        workers = {rank for _, ranks in started for rank in ranks}
        self._heard_at, failed_at = time.monotonic(), math.inf
        while not self._interruption:
            news = hosts.each(lambda host: host.news())
            exits = [one for own in news for one in own.exits]
            is_done = {one.rank for one in exits if not one.status} == workers
            if not self._take(news, may_stop=not is_done):
                return False
            is_over = all(own.status is not None for own in news)
            if is_over and is_done:
                hosts.each(lambda host: host.end_processes())
                return True
            if any(one.status for one in exits) or any(own.status for own in news if not is_done):
                failed_at = min(failed_at, time.monotonic())
            if not any(own.is_behind for own in news):
                if is_over or time.monotonic() > failed_at + _SETTLE_SECONDS:
                    raise self._failure(news, exits, workers)
                self.watch()
                time.sleep(_POLL_SECONDS)
        self._wind_up()
        return False

    def _take(self, news: list[News], may_stop: bool) -> bool:
        for source, reading in sorted((one for own in news for one in own.readings), key=lambda one: one[0]):
            report = self._merger.report(source, reading)
            if report and self._pass_on(report, False, may_stop) is Order.STOP:
                return False
        return True

    def _wind_up(self) -> None:
        """A script that can resume gets SIGTERM and the grace, in case it saves on that."""
        job = self._config.entry.job
        if self._interruption is Order.SUSPEND and job and job.resume:
            self._hosts.each(lambda host: host.ask_to_end())
            while time.monotonic() < self._deadline and [None] in self._hosts.each(
                lambda host: host.statuses()
            ):
                time.sleep(_POLL_SECONDS)
            self._take(self._hosts.each(lambda host: host.news()), may_stop=False)

    def _failure(self, news: list[News], exits: list[Exit], workers: set[int]) -> GangFailure:
        def is_only_a_peer(one: Exit) -> bool:
            return one.was_told or bool(BROKEN_CONNECTION.search(self._hosts.of(one.rank).tail(one.rank)))

        memory = next(filter(None, (own.memory_error for own in news)), None)
        silent = sorted(workers - {one.rank for one in exits})
        failed = sorted((one for one in exits if one.status), key=lambda one: (is_only_a_peer(one), one.time))
        status = next((own.status for own in news if own.status is not None), None)
        if failed and not (silent and status is not None and is_only_a_peer(failed[0])):
            rank, cause = failed[0].rank, f"rank {failed[0].rank} {ending(failed[0].status)}"
        else:
            rank, cause = (
                silent[0],
                f"the launcher {ending(status or 0)} before rank {silent[0]} had finished",
            )
        return GangFailure(
            f"{cause}: {memory}" if memory else cause, rank, fault="memory" if memory else None
        )

    def watch(self) -> None:
        self._check_silence()
