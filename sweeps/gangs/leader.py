"""Leads one gang through its trials."""

import contextlib
import queue
import threading
import traceback
from collections.abc import Sequence

from ..core.curve import Report
from ..core.faults import fault_of
from ..core.messages import Assignment, Ended, Event, GangConfig, GangFailure, Order, Placed, Start
from ..core.redaction import Redactor
from .command_relay import CommandRelay
from .function_relay import FunctionRelay
from .host import Host
from .hosts import Hosts
from .ranks import Ranks
from .relay import Relay


class Leader:
    """Runs each trial on a thread, so that ranks never wait for the driver except at a rung."""

    def __init__(self, gang_config: GangConfig, hosts: Sequence[Host]) -> None:
        self._config, self._hosts = gang_config, Hosts(hosts)
        self._redact = Redactor({name: value or "" for name, value in gang_config.env.items()})
        self._ranks: Ranks | None = None
        self._groups: dict[str, int] | None = None
        self._started = 0
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._urgent = threading.Event()
        self._thread: threading.Thread | None = None
        self._relay: Relay | None = None

    def start(self, assignment: Assignment) -> None:
        kind = CommandRelay if self._config.entry.job else FunctionRelay
        self._relay = kind(self._config, assignment, self._hosts, self._emit)
        self._thread = threading.Thread(target=self._run, args=(self._relay,), daemon=True)
        self._thread.start()

    def order(self, order: Order) -> None:
        if self._relay:
            self._relay.order(order)

    def events(self, timeout: float) -> list[Event]:
        """What has happened since the last call. Plain reports are gathered for up to `timeout`."""
        self._urgent.wait(timeout)
        self._urgent.clear()
        return [self._events.get() for _ in range(self._events.qsize())]

    def _emit(self, event: Event) -> None:
        self._events.put(event)
        if not isinstance(event, Report):
            self._urgent.set()

    def close(self) -> None:
        if self._relay and self._thread:
            self._relay.abandon()
            self._thread.join(timeout=2)
        self._dismiss()
        with contextlib.suppress(GangFailure):
            self._hosts.each(lambda host: host.close())

    def _dismiss(self) -> None:
        ranks, self._ranks = self._ranks, None
        with contextlib.suppress(GangFailure):
            self._hosts.each(lambda host: host.end_processes())
        if ranks:
            ranks.close()

    def _run(self, relay: Relay) -> None:
        try:
            ended = self._attempt(relay)
            self._hosts.each(lambda host: host.leave())
        except Exception as error:
            self._dismiss()
            ended = self._failed(error)
            with contextlib.suppress(Exception):  # its logs are wanted, but the error comes first
                self._hosts.each(lambda host: host.leave())
        self._emit(ended)

    def _attempt(self, relay: Relay) -> Ended:
        self._started += 1
        rendezvous = str(self._hosts.first.scratch / f"trial-{self._started}")
        starts = self._hosts.each(lambda host: host.open(relay.assignment, rendezvous))
        if isinstance(relay, FunctionRelay):
            return relay.run(self._warm_ranks(relay, starts))
        assert isinstance(relay, CommandRelay) and self._config.entry.job
        ended = relay.run(self._config.entry.job)
        self._dismiss()
        return ended

    def _warm_ranks(self, relay: Relay, starts: list[Start]) -> Ranks:
        # Libraries cache the process groups of one layout, so another gets new ranks.
        groups = {name: n for name, n in relay.assignment.layout.items() if name not in ("zero", "sequence")}
        if self._ranks and (self._groups != groups or not self._ranks.are_alive):
            self._dismiss()
        is_warm, ranks = self._ranks is not None, self._ranks or Ranks(self._hosts)
        self._ranks, self._groups = ranks, groups
        if not is_warm:
            ranks.start(relay.watch)
        self._emit(Placed(ranks.pids, ranks.port, self._hosts.first.devices(), is_warm))
        ranks.send(starts)
        return ranks

    def _failed(self, error: Exception) -> Ended:
        if not isinstance(error, GangFailure):
            error = GangFailure(f"the gang's leader raised {error!r}\n{traceback.format_exc()}")
        text = error.cause
        if error.rank is not None:
            with contextlib.suppress(GangFailure):
                text = f"{text}\n{self._hosts.of(error.rank).tail(error.rank)}".strip()
        # A function's exception is the whole truth; what it printed earlier may have been harmless.
        fault = error.fault or fault_of(error.cause if " raised " in error.cause else text)
        return Ended(error=self._redact(text), is_retryable=error.is_retryable, fault=fault)
