"""Starts MLflow's own UI on a sweep's runs."""

import os
import socket
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from ..core.quiet import QUIET_MLFLOW
from ..gangs.processes import Processes
from ..results import Results
from .views import links

_LOOPBACK = "127.0.0.1"


def serve(results: Results, port: int) -> None:
    """Prints the links into the server. Returns when that ends, or at once if it is the user's own."""
    if results.tracking_uri.startswith("http"):
        print(links(results, results.tracking_uri.rstrip("/")))
        return
    port = _free_port(port)
    options = ["--backend-store-uri", results.tracking_uri, "--host", _LOOPBACK, "--port", str(port)]
    options += ["--workers", "1", "--no-serve-artifacts"]
    env = {**os.environ, **QUIET_MLFLOW, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    print("Starting MLflow.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        processes, log, is_announced = Processes(), Path(scratch, "server.log"), False
        try:
            processes.start([sys.executable, "-P", "-m", "mlflow", "server", *options], env, scratch, log)
            while processes.statuses() == [None]:
                if not is_announced and (is_announced := _answers(port)):
                    print(f"{links(results, f'http://{_LOOPBACK}:{port}')}\nCtrl-C ends it.", flush=True)
                time.sleep(0.3)
        finally:
            processes.end()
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
