"""Starts, talks to and ends the rank processes of one gang."""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from ..folder import TrialFolder
from ..own_packages import ROOT
from .environment import LOOPBACK, rank_environment
from .messages import Charter, Ended

_POLL_SECONDS = 0.2
_BOOT = "import sys; sys.path.append(sys.argv[1]); from sweeps.gangs.rank import serve; serve()"


class GangFailure(Exception):
    """The gang cannot go on with its trial."""

    def __init__(self, cause: str, rank: int | None = None, is_retryable: bool = True) -> None:
        super().__init__(cause)
        self.rank = rank
        self.is_retryable = is_retryable


class Ranks:
    """Each rank leads a process group of its own, and ends it when this object's process dies."""

    def __init__(self, charter: Charter, size: int, cores: float, first_trial: TrialFolder) -> None:
        self._port_claim, self.port = _claim_port()
        self.scratch = Path(tempfile.mkdtemp(prefix="sweep-gang-"))
        self._processes: list[subprocess.Popen[bytes]] = []
        self._connections: list[multiprocessing.connection.Connection[Any, Any]] = []
        lifeline, self._lifeline = os.pipe()
        try:
            for rank in range(size):
                ours, theirs = multiprocessing.Pipe()
                self._connections.append(ours)
                with theirs, first_trial.log(rank).open("ab") as log:
                    process = subprocess.Popen(
                        [sys.executable, "-P", "-c", _BOOT, str(ROOT), str(theirs.fileno()), str(lifeline)],
                        env=rank_environment(charter.env, charter.device, rank, size, self.port, cores),
                        cwd=charter.cwd,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        pass_fds=(theirs.fileno(), lifeline),
                        start_new_session=True,
                    )
                self._processes.append(process)
        except OSError as error:
            self.end()
            raise GangFailure(f"the ranks cannot be started: {error}") from None
        finally:
            os.close(lifeline)

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self._processes]

    @property
    def are_alive(self) -> bool:
        return all(process.poll() is None for process in self._processes)

    def send(self, message: object) -> None:
        for connection in self._connections:
            with contextlib.suppress(OSError):  # the next `gather` says which rank died, and how
                connection.send(message)

    def gather(self, watch: Callable[[], None]) -> list[Any]:
        """One message from every rank. `watch` is called while waiting, and may raise to end the wait.

        Raises GangFailure at the first rank that fails, before its peers notice and fail in turn.
        """
        messages: dict[int, Any] = {}
        while len(messages) < len(self._connections):
            waiting = [end for rank, end in enumerate(self._connections) if rank not in messages]
            ready = multiprocessing.connection.wait(waiting, _POLL_SECONDS)
            for rank, connection in enumerate(self._connections):
                if connection in ready:
                    try:
                        messages[rank] = connection.recv()
                    except (EOFError, OSError):
                        raise self._death(rank) from None
            failed = [
                (rank, sent) for rank, sent in messages.items() if isinstance(sent, Ended) and sent.error
            ]
            if failed or not ready:
                for rank, process in enumerate(self._processes):
                    if process.poll() is not None:
                        raise self._death(rank)
            for rank, sent in failed:
                raise GangFailure(f"rank {rank} raised {sent.error}", rank, sent.is_retryable)
            if not ready:
                watch()
        return [messages[rank] for rank in sorted(messages)]

    def _death(self, rank: int) -> GangFailure:
        try:
            code = self._processes[rank].wait(timeout=2)
        except subprocess.TimeoutExpired:
            return GangFailure(f"rank {rank} closed its connection to the gang", rank)
        if code >= 0:
            return GangFailure(f"rank {rank} exited with status {code}", rank)
        hint = ", as happens when the machine runs out of memory" if -code == signal.SIGKILL else ""
        return GangFailure(f"rank {rank} was ended by signal {-code} ({signal.strsignal(-code)}){hint}", rank)

    def dump_stacks(self) -> None:
        """Has each rank write its stack to its log."""
        for process in self._processes:
            process.send_signal(signal.SIGUSR1)
        time.sleep(_POLL_SECONDS)

    def end(self) -> None:
        """Ends every rank with all that it started."""
        descendants: list[psutil.Process] = []
        for process in self._processes:
            if process.poll() is None:
                with contextlib.suppress(psutil.Error):
                    descendants += psutil.Process(process.pid).children(recursive=True)
        for process in self._processes:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        for descendant in descendants:
            with contextlib.suppress(psutil.Error):
                descendant.kill()
        for process in self._processes:
            process.wait()
        for connection in self._connections:
            connection.close()
        os.close(self._lifeline)
        self._port_claim.close()
        shutil.rmtree(self.scratch, ignore_errors=True)


def _claim_port() -> tuple[socket.socket, int]:
    """A free TCP port. Holding the UDP port of that number keeps other gangs off it, and leaves it usable."""
    while True:
        claim = socket.socket(type=socket.SOCK_DGRAM)
        claim.bind((LOOPBACK, 0))
        port = claim.getsockname()[1]
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((LOOPBACK, port))
            return claim, port
        claim.close()
