"""Steps a second inside a trial, against the same loop under torchrun. And what length bucketing gives.

Under torchrun: `throughput.py JOB [--shuffled]`.
"""

import json
import os
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

from sweeps import Results
from sweeps.core.curve import Report
from sweeps.core.own_packages import built_in_trainables
from sweeps.store.folder import TrialFolder

from .baselines.job import ENVIRONMENT, torchrun, train
from .contestants import SWEEP, timed, write_jobs
from .measurements import afqmc, measured, print_table

_POINT = [
    "params.lr=5e-4",
    "params.batch_size=32",
    "params.epochs=1",
    "params.steps=420",
    "params.log_interval=10",
    "params.eval_interval=null",
]
_REPEATS = 6


def _rate(reports: list[Report]) -> float:
    """By the clock between reports, so that reporting counts. Evaluations and the start are left out."""
    pairs = [(one, two) for one, two in pairwise(reports[2:]) if "auc" not in two.metrics]
    return sum(two.step - one.step for one, two in pairs) / sum(two.time - one.time for one, two in pairs)


def _under_torchrun(prefix: list[str], flags: list[str]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        write_jobs(Path(scratch), 0, [*_POINT, afqmc()], "cpu")
        launcher = torchrun(Path(), 2)[:-2]
        timed([*prefix, *launcher, __name__, "job-00.json", *flags], Path(scratch), ENVIRONMENT)
        return float(Path(scratch, "rate").read_text())


def _in_a_trial() -> float:
    with tempfile.TemporaryDirectory() as scratch:
        options = [word for option in (*_POINT, afqmc()) for word in ("--set", option)]
        timed([*SWEEP, "run", "afqmc.yaml", "--profile", "cpu", "--dir", "out", *options], Path(scratch))
        return _rate(TrialFolder(Results.load(Path(scratch, "out")).trials[0].dir).read_reports()[0])


def main() -> None:
    batch_policy = ["chrt", "--batch", "0"]
    rates: dict[str, list[float]] = {
        "in a trial": [],
        "torchrun, with the batch scheduling policy of our ranks": [],
    }
    for turn in range(_REPEATS):
        ours, theirs = rates.values()
        ours.append(measured(f"steps-ours-{turn}", _in_a_trial))
        theirs.append(measured(f"steps-batch-{turn}", _under_torchrun, batch_policy, []))
    rates["torchrun as it is"] = [measured("steps-plain", _under_torchrun, [], [])]
    rates["torchrun with that policy, and no length bucketing"] = [
        measured("steps-shuffled", _under_torchrun, batch_policy, ["--shuffled"])
    ]
    print_table(
        ("loop", "steps a second", "runs"),
        ([name, f"{median(own):.1f}", ", ".join(f"{one:.1f}" for one in own)] for name, own in rates.items()),
    )


if __name__ == "__main__":
    os.environ["LOCAL_SIZE"] = os.environ["LOCAL_WORLD_SIZE"]
    if "--shuffled" in sys.argv:
        sys.modules[f"{built_in_trainables().__name__}.data.batches"]._BATCHES_PER_POOL = 1
    made = train(json.loads(Path(sys.argv[1]).read_bytes()), int(os.environ["RANK"]), True, lambda *_: None)
    if os.environ["RANK"] == "0":
        Path("rate").write_text(str(_rate(made)))
    sys.modules["torch.distributed"].destroy_process_group()
