"""A sweep of trials that only report, with the study and MLflow on. Run as `trivial.py TRIALS RANKS`."""

import json
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

from sweeps import Sweep, Trial

from .programs import timed


def train(trial: Trial) -> None:
    trial.report({"loss": trial.params["x"]}, step=1, total=1)


def run_trivial(trials: int, ranks: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        seconds = timed([sys.executable, "-m", __name__, str(trials), str(ranks)], Path(scratch))
        return {"seconds": seconds, **json.loads(Path(scratch, "outcome.json").read_bytes())}


if __name__ == "__main__":
    count, size = map(int, sys.argv[1:])
    space, objective = {"x": {"int": [1, count]}}, {"metric": "loss", "mode": "min"}
    results = Sweep(trainable=train, ranks=size, space=space, objective=objective).run()
    assert sum(trial.state == "completed" and bool(trial.mlflow_run_id) for trial in results.trials) == count
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    Path("outcome.json").write_text(json.dumps({"driver_mb": megabytes}))
