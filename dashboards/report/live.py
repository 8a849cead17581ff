"""The report of a running sweep: the whole page once, and then only what has changed, at a bounded cost."""

import threading
import time
from pathlib import Path
from typing import Any

from sweeps.results import TrialResult, TrialState, following
from sweeps.results.history import progress_now

from ..progress import seconds_left
from ..terminal import duration
from .data import Details
from .page import render_parts, render_report

_SHARE_OF_A_CORE = 0.03
_LONGEST_BURST = 0.4
"""The seconds of work that may be saved up, so that a trial's end shows at once."""
_SPARE = 0.75 * _LONGEST_BURST
"""What only lengthens a curve or a log must leave so much."""


class LivePage:
    """Follows one sweep folder for any number of viewers. Its methods raise InputError."""

    def __init__(self, dir: Path) -> None:
        self._load, self._details, self._lock = following(dir), Details(), threading.Lock()
        self._results = self._load()
        self._seen: tuple[object, object] = None, None
        self._parts: dict[str, Any] = {}
        self._credit, self._credited_at = _LONGEST_BURST, time.monotonic()

    def whole(self) -> str:
        """The page, as the sweep stands."""
        with self._lock:
            self._refresh(has_spare=True)
            return render_report(self._results, self._parts, self._pulse())

    def news(self, since: int) -> dict[str, Any]:
        """What is running, and if the page of that version is out of date, what it takes to update it."""
        with self._lock:
            began, now = time.thread_time(), time.monotonic()
            self._credit = min(_LONGEST_BURST, self._credit + _SHARE_OF_A_CORE * (now - self._credited_at))
            if self._credit >= 0 or not self._parts:
                self._refresh(self._credit >= _SPARE)
            news: dict[str, Any] = {"pulse": self._pulse()}
            if since != self._details.version:
                news |= {"html": self._parts["html"], "data": self._details.since(since, self._parts["data"])}
            self._credit, self._credited_at = self._credit - (time.thread_time() - began), now
            return news

    def _refresh(self, has_spare: bool) -> None:
        folder = self._results.details.folder
        files = [
            folder.manifest,
            folder.journal,
            folder.added,
            folder.activity,
            folder.verdict,
            folder.evaluations,
        ]
        growing = (file for trial in self._running for file in (trial.dir / "metrics.jsonl", trial.log()))
        seen = (folder.is_locked(), list(map(_stamp, files))), list(map(_stamp, growing))
        if seen[0] != self._seen[0] or (has_spare and seen != self._seen):
            self._results, self._seen = self._load(), seen
            self._parts = render_parts(self._results, self._details)

    @property
    def _running(self) -> list[TrialResult]:
        return [one for one in self._results.trials if one.state == TrialState.RUNNING]

    def _pulse(self) -> dict[str, Any]:
        results = self._results
        running = {one.id: progress_now(one) for one in self._running}
        trials = [running.get(one.id, one) for one in results.trials]
        total, done = len(trials) + results.to_sample, sum(one.is_finished for one in trials)
        is_running, left = results.details.folder.is_locked(), seconds_left(trials, total)
        state = (
            f"Running{f', with at most {duration(left)} left' if left else ''}"
            if is_running
            else "Not running"
        )
        return {
            "text": f"{state}. {done} of {total} trials have ended.",
            "isRunning": is_running,
            "running": [(one.id, one.progress) for one in running.values()],
        }


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_size, found.st_mtime_ns
