"""Runs a benchmark's program on this checkout's code, and shows its output only if it fails."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from sweeps.own import ROOT

SWEEP = [sys.executable, "-c", "from sweeps.cli import main; main()"]
_LOG = "output.log"


def start(
    command: Sequence[str], folder: Path, env: Mapping[str, str], new_session: bool = False
) -> subprocess.Popen[bytes]:
    env = {**os.environ, "PYTHONPATH": str(ROOT), **env}
    with (folder / _LOG).open("wb") as log:
        return subprocess.Popen(
            command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=new_session
        )


def exit_if_failed(process: subprocess.Popen[bytes], folder: Path) -> None:
    if process.returncode:
        output = (folder / _LOG).read_text()[-4000:]
        sys.exit(f"{process.args!r} exited with {process.returncode}:\n{output}")


def timed(command: Sequence[str], folder: Path, env: Mapping[str, str] | None = None) -> float:
    """The seconds that the command takes."""
    began = time.perf_counter()
    with start(command, folder, env or {}) as process:
        try:
            process.wait()
        finally:
            process.kill()  # if we were interrupted
    exit_if_failed(process, folder)
    return time.perf_counter() - began
