"""The signals that end a run. Slurm and systemd send them to all its processes, and only the driver may act.

The others must live until the driver has had the trials save.
"""

import contextlib
import os
import signal
from collections.abc import Iterator

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def blocked() -> Iterator[None]:
    """Blocks the ending signals.

    A process that is started inside keeps them blocked, as do its descendants.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def leave_to_the_driver() -> None:
    """Has this process outlive SIGTERM and SIGHUP.

    What it starts does not, or `Pool.terminate` would hang.
    """

    def outlive(*_: object) -> None:
        pass

    def restore() -> None:
        for number in ENDING[1:]:
            if signal.getsignal(number) is outlive:
                signal.signal(number, signal.SIG_DFL)

    for number in ENDING[1:]:
        signal.signal(number, outlive)
        signal.siginterrupt(number, False)  # not every library's system calls are retried
    os.register_at_fork(after_in_child=restore)
