"""Starts MLflow's own UI on a sweep's runs."""

import os
import sys
from collections.abc import Mapping
from typing import NoReturn

from sweeps.results import Results


def serve(results: Results, port: int, env: Mapping[str, str]) -> NoReturn:
    """Becomes the server, on loopback, so that Ctrl-C and signals reach it directly."""
    print(
        f"Open http://127.0.0.1:{port} and choose the experiment {results.name}. Ctrl-C ends it.", flush=True
    )
    options = ["--backend-store-uri", results.tracking_uri, "--host", "127.0.0.1", "--port", str(port)]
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
    os.execve(sys.executable, command, {**os.environ, **env, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"})
