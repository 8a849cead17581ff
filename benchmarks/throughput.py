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
from sweeps.store.trial_folder import TrialFolder

from .baselines.job import ENVIRONMENT, torchrun, train
from .contestants import SWEEP, write_jobs
from .measurements import afqmc, measured, print_table
from .time_slices import SlicedProgram, run_in_turns

_POINT = [
    "params.lr=5e-4",
    "params.batch_size=32",
    "params.epochs=1",
    "params.log_interval=10",
    "params.eval_interval=null",
]
_REPEATS = 3
_BATCH_POLICY = ["chrt", "--batch", "0"]
_TRIAL = "in a trial"
_ALIKE = "under torchrun, with the batch scheduling policy of our ranks"
_UNDER_TORCHRUN = {
    _ALIKE: (_BATCH_POLICY, []),
    "under torchrun as it comes": ([], []),
    "under torchrun with that policy, and without length bucketing": (_BATCH_POLICY, ["--shuffled"]),
}
"""The words before the launcher, and after the job."""

_Mark = tuple[int, float, bool]
"""A report's step and time, and whether it follows an evaluation."""


def _marks(reports: list[Report]) -> list[_Mark]:
    return [(report.step, report.time, "auc" in report.metrics) for report in reports]


def _start(way: str, folder: Path) -> SlicedProgram:
    folder.mkdir()
    if way == _TRIAL:
        options = [word for option in (*_POINT, afqmc()) for word in ("--set", option)]
        return SlicedProgram(
            [*SWEEP, "run", "afqmc.yaml", "--profile", "cpu", "--dir", "out", *options], folder, {}
        )
    write_jobs(folder, 0, [*_POINT, afqmc()], "cpu")
    prefix, flags = _UNDER_TORCHRUN[way]
    launcher = torchrun(Path(), 2)[:-2]
    return SlicedProgram([*prefix, *launcher, __name__, "job-00.json", *flags], folder, ENVIRONMENT)


def _rate(way: str, folder: Path, program: SlicedProgram) -> float:
    """By the clock between reports, so that reporting counts. Evaluations and the start are left out."""
    if way == _TRIAL:
        marks = _marks(TrialFolder(Results.load(folder / "out").trials[0].dir).read_reports()[0])
    else:
        marks = json.loads((folder / "marks.json").read_bytes())
    steps = seconds = 0.0
    for (first, began, _), (last, ended, has_evaluated) in pairwise(marks[2:]):
        if not has_evaluated:
            steps += last - first
            seconds += program.seconds_by(ended) - program.seconds_by(began)
    return steps / seconds


def _rates(*ways: str) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(number)) for number in range(len(ways))]
        programs = list(map(_start, ways, folders))
        run_in_turns(programs)
        return list(map(_rate, ways, folders, programs))


def main() -> None:
    rows = []
    for number, way in enumerate([_TRIAL, *list(_UNDER_TORCHRUN)[1:]]):
        repeats = _REPEATS if way == _TRIAL else 1
        pairs = [measured(f"steps-{number}-{turn}", _rates, way, _ALIKE) for turn in range(repeats)]
        shares = ", ".join(f"{own / alike:.1%}" for own, alike in pairs)
        rows.append([way, *(f"{median(rates):.1f}" for rates in zip(*pairs, strict=True)), shares])
    print_table(("loop", "steps a second", _ALIKE, "share of that, in each run"), rows)


if __name__ == "__main__":
    os.environ["LOCAL_SIZE"] = os.environ["LOCAL_WORLD_SIZE"]
    if "--shuffled" in sys.argv:
        sys.modules[f"{built_in_trainables().__name__}.data.batches"]._BATCHES_PER_POOL = 1
    made = train(json.loads(Path(sys.argv[1]).read_bytes()), int(os.environ["RANK"]), True, lambda *_: None)
    if os.environ["RANK"] == "0":
        Path("marks.json").write_text(json.dumps(_marks(made)))
    sys.modules["torch.distributed"].destroy_process_group()
