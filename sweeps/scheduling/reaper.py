"""A process that ends what an embedded Ray runs, when the driver cannot.

If the driver is killed, it ends all of Ray, whose agents would linger for over a minute. If the driver is
suspended and loses its folder, it ends the gangs, whose scripts would write beside those of the new run.
"""

import contextlib
import json
import select
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from ..core import signals
from ..gangs.processes import end_marked
from ..own import own_program
from ..store.lock import FolderLock, successor
from .ray_internals import is_actor

MARK = "SWEEP_RAY_HOME"
"""Holds the path of the private folder, in all that this Ray starts."""

_LOOK_SECONDS = 0.5

_reapers: list["subprocess.Popen[bytes]"] = []


@contextlib.contextmanager
def reaping(home: str) -> Iterator[None]:
    command = own_program(__name__, home)
    with signals.blocked():
        reaper = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, start_new_session=True)
    with reaper:
        _reapers.append(reaper)
        try:
            yield
        finally:
            _reapers.remove(reaper)
            end_marked(MARK, home)
            reaper.kill()


@contextlib.contextmanager
def guarding(lock: FolderLock) -> Iterator[None]:
    """Has the gangs of our own Ray ended if this lock is lost."""

    def tell(*watched: str) -> None:
        for pipe in (reaper.stdin for reaper in _reapers if reaper.stdin):
            with contextlib.suppress(BrokenPipeError):
                pipe.write(f"{json.dumps(watched)}\n".encode())

    tell(str(lock.file), lock.token)
    try:
        yield
    finally:
        tell()


def _guard_until_the_driver_is_gone(home: str) -> None:
    watched: list[str] = []
    with open(0, "rb", buffering=0) as orders:
        while True:
            is_lost = False
            with contextlib.suppress(OSError):
                is_lost = bool(watched and successor(Path(watched[0]), watched[1]))
            # A driver that lets go of its lock has said so before.
            if select.select([orders], [], [], 0 if is_lost else _LOOK_SECONDS)[0]:
                if not (line := orders.readline()).endswith(b"\n"):
                    return
                watched = json.loads(line)
            elif is_lost:
                _end_gangs(home)
                watched = []


def _end_gangs(home: str) -> None:
    """Their ranks end with them. The rest of Ray stays, or it would end the driver without a word."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if is_actor(process, "GangActor") and process.environ().get(MARK) == home:
                process.kill()


def serve() -> None:
    home = sys.argv[1]
    _guard_until_the_driver_is_gone(home)
    while end_marked(MARK, home):
        time.sleep(0.2)
    shutil.rmtree(home, ignore_errors=True)
