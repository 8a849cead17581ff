"""Asks the forkserver for a rank, passes signals on to that rank, and exits with its status."""

import contextlib
import json
import os
import signal
import socket
import sys
from pathlib import Path

from ..subreaper import end_as, pass_signals_on


def serve() -> None:
    """If the forkserver does not answer, this process becomes the rank."""
    address, child = sys.argv.pop(), 0
    with socket.socket(socket.AF_UNIX) as forkserver, forkserver.makefile() as answers:
        with contextlib.suppress(OSError, ValueError):
            forkserver.connect(address)
            socket.send_fds(forkserver, [b"."], [sys.stdout.fileno()])
            forkserver.sendall(f"{json.dumps([sys.argv[1:], dict(os.environ), str(Path.cwd())])}\n".encode())
            child = int(answers.readline())
        if child:
            pass_signals_on(child)
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            end_as(int(answers.readline() or -signal.SIGKILL))
    from . import rank_process

    rank_process.serve()
