"""all-MiniLM-L6-v2 on the STS Benchmark: a sweep's dev Spearman, and a Trainer script's at that rate."""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean, stdev

from sweeps import Results

from . import measurements
from .measurements import has_data, measured, print_table
from .programs import SWEEP, timed

_PARAMS = {
    "model": "sentence-transformers/all-MiniLM-L6-v2",
    "problem": "regression",
    "epochs": 1,
    "batch_size": 32,
    "warmup_fraction": 0.1,
    "max_length": 128,
}


def _sweep() -> tuple[float, list[float]]:
    """The winning rate, and its score on each seed."""
    keys = {
        "trainable": "pair_classification",
        "params": _PARAMS | {"data": str(measurements.data / "stsb")},
        "space": {"lr": [3e-5, 1e-4], "seed": list(measurements.seeds)},
        "objective": {"metric": "spearman", "mode": "max"},
    }
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "sweep.yaml").write_text(json.dumps(keys))
        timed([*SWEEP, "run", "sweep.yaml", "--dir", "out"], Path(scratch))
        results = Results.load(Path(scratch, "out"))
    rate = results.best.params["lr"]
    return rate, [trial.score for trial in results.trials if trial.params["lr"] == rate]


def _script(rate: float, seed: int) -> float:
    params = _PARAMS | {"data": str(measurements.data / "stsb"), "lr": rate, "seed": seed}
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", f"{__package__}.peers.regression_script", json.dumps(params)]
        timed(command, Path(scratch), {"OMP_NUM_THREADS": "1"})
        return json.loads(Path(scratch, "metrics.json").read_bytes())["eval_spearman"]


def main() -> None:
    if not has_data("stsb"):
        return
    rate, ours = measured("regression-sweep", _sweep)
    with ThreadPoolExecutor(2) as pool:
        theirs = list(
            pool.map(lambda seed: measured(f"regression-{seed}", _script, rate, seed), measurements.seeds)
        )
    rows = [
        [
            way,
            ", ".join(f"{one:.4f}" for one in scores),
            f"{fmean(scores):.4f}",
            f"{stdev(scores):.4f}" if scores[1:] else "",
        ]
        for way, scores in (("the sweep", ours), ("a Trainer script", theirs))
    ]
    print_table((f"at lr={rate:g}", "Spearman on each seed", "mean", "standard deviation"), rows)
