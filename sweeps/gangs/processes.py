"""Starts processes on this node, so that none of their descendants outlives them, or us."""

import contextlib
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

_SUBREAPER = str(Path(__file__).with_name("subreaper.py"))
_MARK = "SWEEP_STARTED_BY"
_END_SECONDS = 10


class Processes:
    """Each runs under a subreaper, whose id and exit status stand for its own."""

    def __init__(self) -> None:
        self._subreapers: list[subprocess.Popen[bytes]] = []
        self._theirs, self._parent_pipe = os.pipe()
        self._mark = secrets.token_hex(8)

    def start(self, command: Sequence[str], env: Mapping[str, str], cwd: str, log: Path) -> None:
        with log.open("ab") as output:
            subreaper = subprocess.Popen(
                [sys.executable, "-I", "-S", _SUBREAPER, str(self._theirs), *command],
                env={**env, _MARK: self._mark},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(self._theirs,),
                start_new_session=True,
            )
        self._subreapers.append(subreaper)

    @property
    def pids(self) -> list[int]:
        return [subreaper.pid for subreaper in self._subreapers]

    def statuses(self) -> list[int | None]:
        return [subreaper.poll() for subreaper in self._subreapers]

    def wait(self) -> list[int]:
        return [subreaper.wait() for subreaper in self._subreapers]

    def send_signal(self, number: int) -> None:
        for subreaper in self._subreapers:
            subreaper.send_signal(number)

    def end(self) -> None:
        if self._parent_pipe < 0:
            return
        was_killed = -signal.SIGKILL in self.statuses()
        os.close(self._theirs)
        os.close(self._parent_pipe)
        self._parent_pipe = -1
        for subreaper in self._subreapers:
            with contextlib.suppress(subprocess.TimeoutExpired):  # a device's driver may hold a process up
                subreaper.wait(_END_SECONDS)
        if was_killed:  # it may have been the subreaper itself
            end_marked(_MARK, self._mark)


def end_marked(variable: str, mark: str) -> int:
    """Ends the processes that inherited a random mark of ours, and returns how many there were."""
    count = 0
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if pid != os.getpid() and process.environ().get(variable) == mark:
                process.kill()
                count += 1
    return count


def ending(status: int) -> str:
    """An exit status in words."""
    if status >= 0:
        return f"exited with status {status}"
    hint = ", as happens when the machine is short of memory" if -status == signal.SIGKILL else ""
    return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"
