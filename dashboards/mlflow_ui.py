"""Starts MLflow's own UI on a sweep's runs."""

import json
import os
import socket
import sys
import tempfile
import time
import urllib.request
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from sweeps.results import Results
from sweeps.results.insights import mlflow_ids

_COMPARED = 5
_LOOPBACK = "127.0.0.1"
_VIEW = "workflowType=machine_learning"


class Processes(Protocol):
    def start(self, command: Sequence[str], env: Mapping[str, str], cwd: str, log: Path) -> None: ...

    def statuses(self) -> list[int | None]: ...


def links(results: Results, server: str) -> str:
    experiment = mlflow_ids(results).get("experiment")
    runs = [trial.mlflow_run_id for trial in results.trials if trial.mlflow_run_id][:_COMPARED]
    if not (experiment and runs):
        return f"MLflow is at {server}, and has no trial of this sweep yet."
    query = "&".join(
        f"{key}={quote(json.dumps(ids))}" for key, ids in (("runs", runs), ("experiments", [experiment]))
    )
    is_filtered = bool(results.objective.require and results.best)
    own = quote(
        "tags.`sweep.trial` != ''"
        + (f" AND tags.`sweep.uid` = '{results._manifest.uid}'" if results._manifest else "")
    )
    own += quote(" AND tags.feasible = 'true'") if is_filtered else ""
    ascending = json.dumps(results.objective.mode == "min")
    order = f"orderByKey={quote('metrics.`sweep/score`')}&orderByAsc={ascending}&{_VIEW}"
    return (
        f"{'The trials that meet the requirements' if is_filtered else 'All trials'}, best first:\n"
        f"  {server}/#/experiments/{experiment}/runs?searchFilter={own}&{order}\n"
        f"The best {len(runs)} side by side:\n  {server}/#/compare-runs?{query}&{_VIEW}"
    )


def serve(results: Results, port: int, env: Mapping[str, str], processes: Processes) -> None:
    """Returns when the server ends, or at once if the sweep was tracked on a server of the user's."""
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
