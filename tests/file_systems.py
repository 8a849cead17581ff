"""Stand-ins for file systems whose locks hold for one host only, that have none, or that are read-only."""

import errno
import fcntl
import os
from pathlib import Path

from tests.support import isolated, write

_SHIM = """
import errno, fcntl, os, socket


def local(real):
    def lock(file, *arguments):
        number = file if isinstance(file, int) else file.fileno()
        if "/runs/" not in os.readlink(f"/proc/self/fd/{number}"):
            return real(file, *arguments)
        if os.environ["SHIM_HAS_LOCKS"] == "False":
            raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    return lock


fcntl.flock, fcntl.lockf = local(fcntl.flock), local(fcntl.lockf)
if host := os.environ["SHIM_HOST"]:
    socket.gethostname = lambda: host
"""


def seen_from(host="", has_locks=True):
    """The environment of a process on that host, whose locks under `runs/` no other process sees."""
    if not (shim := Path("shim/sitecustomize.py").absolute()).exists():
        write(shim, _SHIM)
    return os.environ | {"PYTHONPATH": str(shim.parent), "SHIM_HOST": host, "SHIM_HAS_LOCKS": str(has_locks)}


def without_locks(monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(fcntl, "lockf", refuse)


def read_only(folder, *command):
    """The command, for which the folder is on a read-only mount."""
    script = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@"'
    return isolated("unshare", "--mount", "sh", "-c", script, folder, *command)
