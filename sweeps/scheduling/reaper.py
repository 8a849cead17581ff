"""Ends an embedded Ray's processes if the driver is killed. Ray's agents would linger for over a minute."""

import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator

from ..core import signals
from ..core.own_packages import own_program
from ..gangs.processes import end_marked

MARK = "SWEEP_RAY_HOME"
"""Holds the path of the private folder, in all that this Ray starts."""


@contextlib.contextmanager
def reaping(home: str) -> Iterator[None]:
    command = own_program(__name__, home)
    with signals.blocked():
        reaper = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    with reaper:
        try:
            yield
        finally:
            end_marked(MARK, home)
            reaper.kill()


def serve() -> None:
    home = sys.argv[1]
    sys.stdin.read()  # returns when the driver is gone
    while end_marked(MARK, home):
        time.sleep(0.2)
    shutil.rmtree(home, ignore_errors=True)
