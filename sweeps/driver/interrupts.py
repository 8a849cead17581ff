"""The first Ctrl-C or SIGTERM lets running trials save. A second one ends them at once."""

import contextlib
import signal
import threading
from collections.abc import Callable


class Interrupts:
    def __init__(self) -> None:
        self.count = 0
        self._on_first: Callable[[], None] | None = None
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "Interrupts":
        self.install(None)
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def install(self, on_first: Callable[[], None] | None) -> None:
        """Call it again once Ray has started, which takes SIGTERM for itself."""
        self._on_first = on_first
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._stack.callback(signal.signal, number, signal.signal(number, self._handle))

    def _handle(self, *_: object) -> None:
        self.count += 1
        if self.count > 1 or self._on_first is None:
            raise KeyboardInterrupt
        self._on_first()
