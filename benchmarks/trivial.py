"""A sweep of trials that only report, with its study and MLflow.

Run as `trivial.py TRIALS RANKS [torch] [reuse]`: whether their module imports torch, and `reuse_ranks`.
"""

import json
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

from sweeps import Sweep, Trial

from .programs import timed

_WITH_TORCH = """
import torch
from transformers import AutoModel, AutoTokenizer, BertForSequenceClassification, Trainer

def train(trial):
    trial.report({"loss": torch.tensor(trial.params["x"])}, step=1, total=1)
"""


def train(trial: Trial) -> None:
    trial.report({"loss": trial.params["x"]}, step=1, total=1)


def run_trivial(trials: int, ranks: int, *ways: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        seconds = timed([sys.executable, "-m", __name__, str(trials), str(ranks), *ways], Path(scratch))
        return {"seconds": seconds, **json.loads(Path(scratch, "outcome.json").read_bytes())}


if __name__ == "__main__":
    count, size, ways = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    Path("with_torch.py").write_text(_WITH_TORCH)
    keys = {"trainable": "with_torch.py:train" if "torch" in ways else train, "reuse_ranks": "reuse" in ways}
    space, objective = {"x": {"int": [1, count]}}, {"metric": "loss", "mode": "min"}
    results = Sweep(ranks=size, space=space, objective=objective, **keys).run()
    assert sum(trial.state == "completed" and bool(trial.mlflow_run_id) for trial in results.trials) == count
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    Path("outcome.json").write_text(json.dumps({"driver_mb": megabytes}))
