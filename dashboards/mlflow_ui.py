"""Starts MLflow's own UI on a sweep's runs."""

import os
import socket
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from sweeps.results import Results

_LOOPBACK = "127.0.0.1"


class Processes(Protocol):
    def start(self, command: Sequence[str], env: Mapping[str, str], cwd: str, log: Path) -> None: ...

    def statuses(self) -> list[int | None]: ...


def serve(
    results: Results,
    port: int,
    env: Mapping[str, str],
    processes: Processes,
    links: Callable[[Results, str], str],
) -> None:
    """Prints the `links` into the server. Returns when that ends, or at once if it is the user's own."""
    if results.tracking_uri.startswith("http"):
        print(links(results, results.tracking_uri.rstrip("/")))
        return
    port = _free_port(port)
    options = ["--backend-store-uri", results.tracking_uri, "--host", _LOOPBACK, "--port", str(port)]
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        *options,
        "--workers",
        "1",
        "--no-serve-artifacts",
    ]
    print("Starting MLflow.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        log, is_announced = Path(scratch, "server.log"), False
        processes.start(
            command, {**os.environ, **env, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}, scratch, log
        )
        while processes.statuses() == [None]:
            if not is_announced and (is_announced := _answers(port)):
                print(f"{links(results, f'http://{_LOOPBACK}:{port}')}\nCtrl-C ends it.", flush=True)
            time.sleep(0.3)
        sys.exit(f"MLflow's server ended:\n{log.read_text(errors='replace')[-2000:]}")


def _free_port(wanted: int) -> int:
    try:
        probe = socket.create_server((_LOOPBACK, wanted))
    except OSError:
        probe = socket.create_server((_LOOPBACK, 0))
    with probe:
        return int(probe.getsockname()[1])


def _answers(port: int) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://{_LOOPBACK}:{port}/health", timeout=2):
            return True
    except OSError:
        return False
