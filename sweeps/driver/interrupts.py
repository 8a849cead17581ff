"""Stops a run early.

The first Ctrl-C, SIGTERM or SIGHUP lets running trials save. A further Ctrl-C ends them at once.
SIGTERM may well come twice, as from `timeout`, and its sender follows it with SIGKILL. So it never escalates.
"""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from ..core.errors import InputError
from ..core.signals import ENDING

_ECHO_SECONDS = 0.1
"""A second SIGINT that comes sooner is the same one, passed on by a parent process."""


@dataclass
class Halt:
    """Whether a run is to stop before its work is done. The running trials then save and end."""

    is_stopping: bool = False
    is_interrupted: bool = False
    refusal: InputError | None = None
    """What stopped it, if the user has something to mend."""

    def refuse(self, error: InputError) -> None:
        self.refusal, self.is_stopping = self.refusal or error, True


class Interrupts:
    """Handles the signals that end a run, while it is entered.

    Until `on_first` is set, the first signal raises KeyboardInterrupt too. Outer instances count it too.
    """

    _entered: ClassVar[list["Interrupts"]] = []

    def __init__(self) -> None:
        self.on_first: Callable[[], None] | None = None
        self._first: tuple[int, float] | None = None
        self._terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "Interrupts":
        for number in ENDING if threading.current_thread() is threading.main_thread() else ():
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                self._stack.callback(signal.signal, number, signal.signal(number, self._handle))
        self._entered.append(self)
        self._stack.callback(self._entered.remove, self)
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    @property
    def has_come(self) -> bool:
        return self._first is not None

    def _handle(self, number: int, _: object) -> None:
        for descriptor in self._terminals:
            if not os.isatty(descriptor):  # it has hung up, and each write would raise
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        if self._first is None:
            for one in self._entered:
                one._first = number, time.monotonic()
            if self.on_first is None:
                raise KeyboardInterrupt
            self.on_first()
        elif number == signal.SIGINT and (
            self._first[0] != number or time.monotonic() - self._first[1] > _ECHO_SECONDS
        ):
            raise KeyboardInterrupt
