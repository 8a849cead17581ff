"""Runs one trial after another on a gang, which is the set of ranks that train a trial together.

The coordinator lives in the gang's Ray actor. It starts the ranks, passes their reports to the driver as
events, and passes the driver's orders back.
"""

import contextlib
import dataclasses
import queue
import threading
import traceback
from collections.abc import Sequence

from ..core.faults import fault_of
from ..core.messages import Answer, Assignment, Ended, Event, Noted, Placed
from ..core.scoring.curve import Report
from ..core.secrets.redaction import Redactor
from ..scripts.job import Job
from .commands.hooked_runner import HookedRunner
from .commands.runner import CommandRunner
from .config import GangConfig
from .function_runner import FunctionRunner
from .node import GangNode, NodeGroup
from .rank_connections import RankConnections
from .rank_messages import GangFailure, Start
from .runner import Runner


class Coordinator:
    """Runs each trial on a thread, so that ranks never wait for the driver except at a rung."""

    def __init__(self, gang_config: GangConfig, nodes: Sequence[GangNode]) -> None:
        self._config, self._nodes = gang_config, NodeGroup(nodes)
        self._redact = Redactor(
            {name: value or "" for name, value in gang_config.env.items()}, gang_config.secrets
        )
        self._ranks: RankConnections | None = None
        self._groups: dict[str, int] | None = None
        self._started = 0
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._urgent = threading.Event()
        self._thread: threading.Thread | None = None
        self._runner: Runner | None = None

    def start(self, assignment: Assignment) -> None:
        kind: type[Runner] = FunctionRunner
        if isinstance(entry := self._config.entry, Job):
            kind = HookedRunner if entry.is_hooked else CommandRunner
        self._runner = kind(self._config, assignment, self._nodes, self._emit)
        self._thread = threading.Thread(target=self._run, args=(self._runner,), daemon=True)
        self._thread.start()

    def order(self, order: Answer) -> None:
        if self._runner:
            self._runner.order(order)

    def events(self, timeout: float) -> list[Event]:
        """What has happened since the last call. Plain reports are gathered for up to `timeout`."""
        self._urgent.wait(timeout)
        self._urgent.clear()
        return [self._events.get() for _ in range(self._events.qsize())]

    def _emit(self, event: Event) -> None:
        self._events.put(Noted(self._redact(event.text)) if isinstance(event, Noted) else event)
        if not isinstance(event, Report):
            self._urgent.set()

    def close(self) -> None:
        if self._runner and self._thread:
            self._runner.abandon()
            self._thread.join(timeout=2)
        self._end_ranks()
        with contextlib.suppress(GangFailure):
            self._nodes.each(lambda node: node.close())

    def _end_ranks(self) -> None:
        ranks, self._ranks = self._ranks, None
        with contextlib.suppress(GangFailure):
            self._nodes.each(lambda node: node.end_processes())
        if ranks:
            ranks.close()

    def _run(self, runner: Runner) -> None:
        try:
            ended = self._attempt(runner)
            self._nodes.each(lambda node: node.close_trial())
        except Exception as error:
            self._end_ranks()
            ended = self._failed(error)
            with contextlib.suppress(Exception):  # its logs are wanted, but the error comes first
                self._nodes.each(lambda node: node.close_trial())
        self._emit(ended)

    def _attempt(self, runner: Runner) -> Ended:
        saved = runner.assignment.checkpoint
        if saved and (damage := self._config.store.damage(runner.assignment.id, saved)):
            return Ended(stopped=True, damaged_checkpoint=damage)
        self._started += 1
        rendezvous = str(self._nodes.first.scratch / f"trial-{self._started}")
        self._nodes.each(lambda node: node.open_trial(runner.assignment))
        if isinstance(runner, FunctionRunner):
            starts = self._nodes.each(lambda node: node.start_message(rendezvous))
            ended = runner.run(self._warm_ranks(runner, starts), starts[0].entry.reports_once_a_step)
            if ended.needs_new_ranks:
                self._end_ranks()
            return ended
        assert isinstance(runner, CommandRunner) and isinstance(self._config.entry, Job)
        ended = runner.run(self._config.entry)
        self._end_ranks()
        cause = ended.unusable_checkpoint
        return dataclasses.replace(ended, unusable_checkpoint=cause and self._redact(cause))

    def _warm_ranks(self, runner: FunctionRunner, starts: list[Start]) -> RankConnections:
        # Libraries cache the process groups of one layout, so another gets new ranks.
        groups = {name: n for name, n in runner.assignment.layout.items() if name not in ("zero", "sequence")}
        if self._ranks and (self._groups != groups or not self._ranks.are_alive):
            self._end_ranks()
        is_warm, ranks = self._ranks is not None, self._ranks or RankConnections(self._nodes)
        self._ranks, self._groups = ranks, groups
        if not is_warm:
            ranks.start(runner.watch)
        devices = self._nodes.first.devices
        self._emit(Placed(ranks.pids, ranks.port, devices, is_warm and starts[0].stays_warm))
        ranks.send(starts)
        return ranks

    def _failed(self, error: Exception) -> Ended:
        if not isinstance(error, GangFailure):
            cause = f"the gang's coordinator raised {error!r}\n{traceback.format_exc()}"
            error = GangFailure(cause, exception=repr(error))
        text = error.cause
        if error.rank is not None:
            with contextlib.suppress(GangFailure):
                text = f"{text}\n{self._nodes.of(error.rank).tail(error.rank)}".strip()
        # A function's exception is the whole truth; what it printed earlier may have been harmless.
        fault = error.fault or fault_of(error.exception or text)
        exception = error.exception and self._redact(error.exception)
        return Ended(
            error=self._redact(text), is_retryable=error.is_retryable, fault=fault, exception=exception
        )
