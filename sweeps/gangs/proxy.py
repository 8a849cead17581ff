"""Stands in for a rank that the nursery forks: it passes signals on, and ends as the rank does."""

import contextlib
import json
import os
import signal
import socket
import sys
from pathlib import Path

from .keeper import PASSED_ON, end_as


def serve() -> None:
    """If the nursery does not answer, this process becomes the rank."""
    address, child = sys.argv.pop(), 0

    def pass_on(number: int, _: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, number)

    with socket.socket(socket.AF_UNIX) as nursery, nursery.makefile() as answers:
        with contextlib.suppress(OSError, ValueError):
            nursery.connect(address)
            socket.send_fds(nursery, [b"."], [sys.stdout.fileno()])
            nursery.sendall(f"{json.dumps([sys.argv[1:], dict(os.environ), str(Path.cwd())])}\n".encode())
            child = int(answers.readline())
        if child:
            for number in PASSED_ON:
                signal.signal(number, pass_on)
            end_as(int(answers.readline() or -signal.SIGKILL))
    from . import rank

    rank.serve()
