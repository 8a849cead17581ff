"""Leads one gang through its trials: merges the ranks' reports and gives them all one answer."""

import contextlib
import dataclasses
import os
import queue
import shutil
import threading
import time
import traceback
from pathlib import Path
from typing import Any

from ..curve import Report
from ..folder import TrialFolder
from .environment import VISIBLE_DEVICES
from .messages import (
    Assignment,
    AtRung,
    Charter,
    Ended,
    Event,
    Order,
    Placed,
    Reply,
    Reported,
    Saved,
    Start,
)
from .processes import GangFailure, Ranks

_TAIL_LINES = 12
_WIND_UP_SECONDS = 0.5  # lets a function unwind even when limits.grace is 0


class Leader:
    """Runs each trial on a thread, so that ranks never wait for the driver except at a rung."""

    def __init__(self, charter: Charter, size: int, cores: float) -> None:
        self._charter, self._size, self._cores = charter, size, cores
        self._ranks: Ranks | None = None
        self._layout: dict[str, int] | None = None
        self._started = 0
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._urgent = threading.Event()
        self._thread: threading.Thread | None = None
        self._relay: _Relay | None = None

    def start(self, assignment: Assignment) -> None:
        self._relay = _Relay(self._charter, assignment, self)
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

    def emit(self, event: Event) -> None:
        self._events.put(event)
        if not isinstance(event, Report):
            self._urgent.set()

    def close(self) -> None:
        if self._relay and self._thread:
            self._relay.abandon()
            self._thread.join(timeout=2)
        self._dismiss()

    def _dismiss(self) -> None:
        ranks, self._ranks = self._ranks, None
        if ranks:
            ranks.end()

    def _run(self, relay: "_Relay") -> None:
        assignment = relay.assignment
        try:
            # Libraries cache the process groups of one layout, so another gets new ranks.
            groups = {
                name: size for name, size in assignment.layout.items() if name not in ("zero", "sequence")
            }
            if self._ranks and (not self._ranks.are_alive or self._layout != groups):
                self._dismiss()
            is_warm = self._ranks is not None
            self._ranks = ranks = self._ranks or Ranks(self._charter, self._size, self._cores, relay.folder)
            self._layout = groups
            self._started += 1
            devices = os.environ.get(VISIBLE_DEVICES.get(self._charter.device, ""), "")
            self.emit(Placed(ranks.pids, ranks.port, devices, is_warm))
            rendezvous = str(ranks.scratch / f"trial-{self._started}")
            ranks.send(Start(self._charter.entry, self._charter.device, assignment, rendezvous))
            ended = relay.run(ranks)
        except GangFailure as failure:
            self._dismiss()
            tail = "" if failure.rank is None else _tail(relay.folder.log(failure.rank))
            ended = Ended(error=f"{failure}\n{tail}".strip(), is_retryable=failure.is_retryable)
        except Exception as error:
            self._dismiss()
            ended = Ended(error=f"the gang's leader raised {error!r}\n{traceback.format_exc()}")
        self.emit(ended)


class _Relay:
    """One trial's exchange between the ranks and the driver."""

    def __init__(self, charter: Charter, assignment: Assignment, leader: Leader) -> None:
        self.assignment = assignment
        self.folder = TrialFolder(Path(assignment.dir))
        self._charter = charter
        self._emit = leader.emit
        self._curve = assignment.curve
        self._orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
        self._suspending = False
        self._has_saver = False
        self._deadline = float("inf")
        self._saved_at = self._heard_at = time.monotonic()
        self._saved_step = self._curve.step if self._curve.reports else None
        self._log_bytes = 0

    def order(self, order: Order) -> None:
        if order is Order.SUSPEND and not self._suspending:
            self._suspending = True
            self._deadline = min(self._deadline, time.monotonic() + self._charter.grace)
        self._orders.put(order)

    def abandon(self) -> None:
        self._deadline = 0
        self._orders.put(Order.STOP)

    def run(self, ranks: Ranks) -> Ended:
        while True:
            messages = self._gather(ranks)
            if all(isinstance(message, Ended) for message in messages):
                return Ended(stopped=any(message.stopped for message in messages))
            report = _merged(messages)
            self._has_saver = all(message.can_save for message in messages)
            is_rung = bool(self._curve.add(report)) and not report.is_final
            self._emit(report)
            stop = self._curve.divergence is not None
            if is_rung and self._charter.waits_at_rungs and not self._suspending:
                self._emit(AtRung())
                stop = self._orders.get() is Order.STOP
            suspend = self._suspending and not report.is_final
            if not stop and self._wants_checkpoint(report, suspend):
                self._save(ranks, report.step)
            if stop or suspend:
                self._deadline = min(self._deadline, time.monotonic() + self._charter.grace)
            ranks.send(Reply(stop=stop or suspend))

    def _wants_checkpoint(self, report: Report, suspend: bool) -> bool:
        if not self._has_saver or report.step == self._saved_step:
            return False
        if report.is_final:
            return self._charter.keeps_final
        return suspend or time.monotonic() - self._saved_at >= self._charter.checkpoint_every

    def _save(self, ranks: Ranks, step: int) -> None:
        target = self.folder.checkpoint(step)
        shutil.rmtree(target, ignore_errors=True)  # what an earlier attempt left half written
        target.mkdir(parents=True)
        ranks.send(Reply(save_to=str(target)))
        if not all(isinstance(message, Saved) for message in self._gather(ranks)):
            raise GangFailure("`save` called `report` or ended the function", is_retryable=False)
        self._saved_at, self._saved_step = time.monotonic(), step
        self._emit(Saved(step))

    def _gather(self, ranks: Ranks) -> list[Any]:
        self._heard_at = time.monotonic()
        self._check_deadline()
        return ranks.gather(lambda: self._watch(ranks))

    def _check_deadline(self) -> None:
        if time.monotonic() > self._deadline + _WIND_UP_SECONDS:
            raise GangFailure("the ranks did not stop within limits.grace")

    def _watch(self, ranks: Ranks) -> None:
        self._check_deadline()
        if self._suspending and not self._has_saver:
            raise GangFailure("the trial was interrupted, and has nothing to save")
        logs = [self.folder.log(rank) for rank in range(len(ranks.pids))]
        written = sum(log.stat().st_size for log in logs if log.exists())
        if written != self._log_bytes:
            self._log_bytes, self._heard_at = written, time.monotonic()
        elif 0 < self._charter.silence < time.monotonic() - self._heard_at:
            ranks.dump_stacks()
            cause = f"no report and no output for {self._charter.silence:g} s (limits.silence)"
            raise GangFailure(f"{cause}; each rank's log ends with its stack", rank=0)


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


def _tail(log: Path) -> str:
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4000))
        lines = file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
        return "\n".join([f"The end of {log}:", *(f"  {line}" for line in lines)]) if lines else ""
    return ""
