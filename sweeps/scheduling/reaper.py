"""Ends an embedded Ray's processes if the driver is killed. Ray's agents would linger for over a minute.

Run as a script, this is the process that waits for that.
"""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator

import psutil


@contextlib.contextmanager
def reaping(processes: Iterable[psutil.Process], folder: str) -> Iterator[None]:
    command = [sys.executable, "-P", __file__, folder, *(str(process.pid) for process in processes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as reaper:
        try:
            yield
        finally:
            reaper.kill()


def _reap(folder: str, *pids: str) -> None:
    processes = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()  # returns when the driver is gone
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()  # psutil refuses if the id has passed to another process
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap(*sys.argv[1:])
