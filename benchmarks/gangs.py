"""How often gangs start, in sweeps whose trials pause. Run as `gangs.py CASE [stock]`.

The GPUs are Ray's logical ones. With `stock`, Tune's actor cache is left as it comes.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from sweeps import Sweep, Trial

from .measurements import measured, print_table
from .programs import timed

_BESIDE = {"parallel.tensor": [1, 2], "parallel.data": [3, 1], "x": range(6)}
CASES: dict[str, tuple[int, dict[str, Any]]] = {
    "gangs of 1 on 4 GPUs": (4, {"space": {"x": range(64)}}),
    "gangs of 2 and 3 on 5 GPUs": (
        5,
        {"space": _BESIDE, "where": ["1 < parallel.tensor * parallel.data < 4"]},
    ),
}
"""The GPUs, and the keys of the sweep."""


def train(trial: Trial) -> None:
    done = int((trial.restore_dir / "step").read_text()) if trial.restore_dir else 0
    for step in range(done + 1, 21):
        time.sleep(0.02)
        loss = trial.params["x"] + 1 / step
        trial.report({"loss": loss}, step, 20, lambda to, step=step: (to / "step").write_text(str(step)))


def run_case(case: str, *options: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        seconds = timed([sys.executable, "-m", __name__, case, *options], Path(scratch))
        log = Path(scratch, "runs/sweep/driver.log").read_text()
    return {"seconds": seconds, "starts": log.count("is_warm=False"), "attempts": log.count("is_warm=")}


def main() -> None:
    rows = []
    for case in CASES:
        ours, stock = (
            measured(f"gangs-{case}{''.join(more)}", run_case, case, *more) for more in ([], ["stock"])
        )
        rows.append([case, ours["attempts"], ours["starts"], stock["starts"]])
    print_table(("sweep", "attempts", "gang starts", "with Tune's cache as it comes"), rows)


if __name__ == "__main__":
    gpus, keys = CASES[sys.argv[1]]
    os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps({"CPU": gpus, "GPU": gpus})
    if sys.argv[2:]:
        from sweeps.scheduling.ray_internals import ActorCache

        ActorCache.keep = lambda cache, resources: None
    assert (
        Sweep(trainable=train, reuse_ranks=True, objective={"metric": "loss", "mode": "min"}, **keys)
        .run()
        .best.params["x"]
        == 0
    )
