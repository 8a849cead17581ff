"""Imports a built-in task's libraries once, while Ray starts, and forks this machine's CPU ranks from that.

A device's driver and a pool of threads do not survive a fork, and a user's module may set variables before
its imports. All such ranks start as fresh processes, as does any rank when the forkserver is gone.
"""

import contextlib
import gc
import json
import os
import signal
import socket
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..core import signals
from ..own import own_program
from . import subreaper
from .processes import Processes
from .ranks import rank_process


@contextlib.contextmanager
def forkserver(task: str, backend: str, env: Mapping[str, str]) -> Iterator[str]:
    """Yields its socket, in a folder that only this user can enter."""
    processes = Processes()
    with tempfile.TemporaryDirectory(prefix="sweep-", dir="/tmp") as folder:  # a socket's path must be short
        address = str(Path(folder, "forkserver"))
        processes.start(own_program(__name__, address, task, backend), env, folder, Path(os.devnull))
        try:
            while not Path(address).exists() and processes.statuses() == [None]:
                time.sleep(0.01)
            yield address
        finally:
            processes.end()


def serve() -> None:
    address, task, backend = sys.argv[1:]
    signals.leave_to_the_driver()  # its ranks would end with it
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen(socket.SOMAXCONN)
    gc.disable()
    from ..own.trainables import TASKS

    TASKS[task].preload(backend)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        with server.accept()[0] as client:
            if os.fork() == 0:
                server.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                try:
                    _fork_rank(client)
                except Exception:
                    traceback.print_exc()
                finally:
                    os._exit(1)


def _fork_rank(client: socket.socket) -> None:
    """Tells the client the rank's id, and then its exit status."""
    _, (output,), *_ = socket.recv_fds(client, 1, 1)
    with client.makefile() as request:
        arguments, env, cwd = json.loads(request.readline())

    def fork() -> int:
        if (child := os.fork()) == 0:
            client.close()
            os.setsid()
            os.dup2(output, 1)
            os.dup2(output, 2)
            os.close(output)
            os.chdir(cwd)
            os.environ.update(env)
            sys.argv[1:] = arguments
            rank_process.serve()
        with contextlib.suppress(OSError):  # then the subreaper finds its parent_pipe cut
            client.sendall(b"%d\n" % child)
        return child

    client.sendall(b"%d\n" % subreaper.supervise(client.fileno(), fork))
