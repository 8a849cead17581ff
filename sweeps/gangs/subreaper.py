"""Runs one program, and ends all of its descendants when it exits or when our own parent is gone.

Run as a script: `subreaper.py PARENT_PIPE PROGRAM...`. Launchers leave orphans when they are signalled, and
some put their workers in sessions of their own. As a subreaper, this process stays the ancestor of them all.
"""

import contextlib
import ctypes
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

_PR_SET_CHILD_SUBREAPER = 36


def _children() -> list[int]:
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if int((entry / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(entry.name))
    return found


def _end_descendants() -> None:
    """The children of a child that dies become ours, so this goes on until there are none."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            for pid in (children := _children()):
                os.kill(pid, signal.SIGKILL)
            for pid in children:
                os.waitpid(pid, 0)


def _spawn(program: list[str]) -> int:
    """By fork and exec, since conda's builds of Python cannot give `posix_spawn` a new session."""
    if child := os.fork():
        return child
    try:
        os.setsid()  # a launcher may signal its whole group
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.execvp(program[0], program)
    except OSError as error:
        print(f"{program[0]} cannot be started: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _send(child: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(child, number)


def pass_signals_on(child: int) -> None:
    for passed_on in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(passed_on, lambda number, _: _send(child, number))


def wait_for(child: int) -> int:
    """Its exit status, once all other descendants have been ended too."""
    while (ended := os.wait())[0] != child:
        pass
    _end_descendants()
    return os.waitstatus_to_exitcode(ended[1])


def supervise(parent_pipe: int, start: Callable[[], int]) -> int:
    """`start` makes the child and gives its id. Returns the child's exit status."""
    adopt_orphans()
    os.set_inheritable(parent_pipe, False)
    if os.environ.get("DS_ACCELERATOR") == "cpu":
        # When all cores are busy, a gloo thread that wakes up displaces the one it is waiting for. Under
        # the batch policy it waits its turn, which makes an all-reduce several times faster.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    child = start()

    def await_owner() -> None:
        with contextlib.suppress(ConnectionError):
            os.read(parent_pipe, 1)  # returns when the other end is closed, however its process ended
        _send(child, signal.SIGKILL)

    pass_signals_on(child)
    signal.pthread_sigmask(signal.SIG_SETMASK, (signal.SIGINT, signal.SIGHUP))  # Ray's has SIGTERM too
    threading.Thread(target=await_owner, daemon=True).start()
    return wait_for(child)


def end_as(status: int) -> NoReturn:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        os.kill(os.getpid(), -status)
    os._exit(status)


if __name__ == "__main__":
    end_as(supervise(int(sys.argv[1]), lambda: _spawn(sys.argv[2:])))
