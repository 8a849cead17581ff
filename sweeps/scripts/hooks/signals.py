"""Writes down the signals that reach a script, since its command may then exit with 0 as if it were done."""

from __future__ import annotations

import atexit
import contextlib
import os
import signal

FILE_VARIABLE = "SWEEP_SIGNALS"
_WATCHED_RANK = "SWEEP_SIGNALS_OF"


def record_for_rank() -> None:
    """Records in a rank's first Python process only, since that may end its helpers by a signal itself."""
    rank = "-".join(os.environ.get(name, "") for name in ("RANK", "LOCAL_RANK"))
    if _WATCHED_RANK not in os.environ and os.environ.get("SWEEP_WORKER") != str(os.getppid()):
        _mark_until_exit()
    if os.environ.get(_WATCHED_RANK) != rank:
        os.environ[_WATCHED_RANK] = rank
        record()


def _mark_until_exit() -> None:
    """A shell script may hide the status of a Python that was killed. The file that is left then tells."""
    pid = os.getpid()

    def remove() -> None:
        with contextlib.suppress(OSError):
            os.remove(mark) if os.getpid() == pid else None  # noqa: PTH107

    with contextlib.suppress(OSError, KeyError):
        mark = f"{os.environ[FILE_VARIABLE]}-running-{pid}"
        os.close(os.open(mark, os.O_CREAT))
        atexit.register(remove)


def record() -> None:
    """Each signal that has a Python handler adds its number as one byte. A script's own wakeup file stays."""
    with contextlib.suppress(OSError, ValueError, KeyError):  # the attempt is over, or this is another thread
        file = os.open(os.environ[FILE_VARIABLE], os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK)
        if (present := signal.set_wakeup_fd(file)) >= 0:
            signal.set_wakeup_fd(present)
            os.close(file)
        else:
            os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
