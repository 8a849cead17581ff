"""The time and the size of a report on 1,000 trials, each with 200 reports. The trials are simulated."""

import math
import sys
import tempfile
from pathlib import Path

from sweeps import Sweep
from tests.simulation import Simulation

from .programs import timed


def main() -> None:
    space = {
        "lr": {"loguniform": [1e-5, 1e-2]},
        "batch_size": [8, 16, 32],
        "epochs": [1, 2, 4],
        "dropout": {"uniform": [0, 0.5]},
    }
    keys = {"search": {"sampler": "random", "trials": 1000}, "objective": {"metric": "loss", "mode": "min"}}
    sweep = Sweep(trainable=print, space=space, params={"total": 200}, prune="none", **keys)
    with tempfile.TemporaryDirectory() as scratch:
        Simulation(
            sweep,
            Path(scratch, "out"),
            gangs=8,
            loss=lambda p, step: abs(math.log(p["lr"] / 1e-3)) + p["dropout"] + 1 / step,
        ).run()
        seconds = timed(
            [sys.executable, "-c", "from sweeps.cli import main; main()", "report", "out"], Path(scratch)
        )
        size = Path(scratch, "out/report.html").stat().st_size
        print(f"`sweep report` takes {seconds:.1f} s, and writes {size / 1e6:.1f} MB.")
