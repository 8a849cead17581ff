"""Runs programs in turns of a second, so that a machine whose speed drifts treats them alike.

While one has its turn, every process of the others is stopped.
"""

import contextlib
import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from .programs import exit_if_failed, start

_TURN_SECONDS = 1


class SlicedProgram:
    """Starts stopped."""

    def __init__(self, command: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        self._folder = folder
        # In our own session it would get SIGHUP, if our parent ended while it was stopped.
        self._process = start(command, folder, env, new_session=True)
        self._turns: list[tuple[float, float]] = []
        self._stopped: list[psutil.Process] = []
        self._stop()

    def seconds_by(self, moment: float) -> float:
        """How long it had run at that time of the wall clock."""
        return sum(min(end, moment) - began for began, end in self._turns if began < moment)

    def _signal(self, number: int) -> None:
        for process in self._stopped:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def _stop(self) -> None:
        root = psutil.Process(self._process.pid)
        self._stopped = [root, *root.children(recursive=True)]
        self._signal(signal.SIGSTOP)

    def end(self) -> None:
        self._signal(signal.SIGCONT)
        self._process.terminate()
        self._process.wait()

    def take_turn(self) -> bool:
        """Whether it needs another."""
        began = time.time()
        self._signal(signal.SIGCONT)
        time.sleep(_TURN_SECONDS)
        if (status := self._process.poll()) is None:
            self._stop()
        self._turns.append((began, time.time()))
        exit_if_failed(self._process, self._folder)
        return status is None


def run_in_turns(programs: Sequence[SlicedProgram]) -> None:
    left = list(programs)
    try:
        while left:
            left = [program for program in left if program.take_turn()]
    finally:
        for program in left:
            program.end()
