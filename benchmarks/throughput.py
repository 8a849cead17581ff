"""Steps a second inside a trial, against the same loop under torchrun. And what length bucketing gives.

Under torchrun: `throughput.py [--shuffled]`, in a folder with `job.json`.
"""

import dataclasses
import json
import os
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

from sweeps import Results, Sweep, Trial
from sweeps.core.scoring.curve import Report
from sweeps.core.scoring.objective import Objective
from sweeps.own import trainables
from sweeps.scheduling import cluster
from sweeps.store.trial_folder import TrialFolder

from .measurements import afqmc, measured, print_table
from .programs import SWEEP
from .time_slices import SlicedProgram, run_in_turns
from .torchrun import ENVIRONMENT, torchrun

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


class _EvaluatedAtTenths(Trial):
    def should_evaluate(self, step: int, total: int) -> bool:
        return step * 10 // total != (step - 1) * 10 // total


def _write_job(folder: Path) -> None:
    """Tokenises, and writes down what the ranks need to train the point."""
    sweep = Sweep.from_file("afqmc.yaml", "cpu", [*_POINT, afqmc()])
    plan = sweep._plan(cluster.find_hardware(), None, to_run=True)
    (trial,) = plan.trials
    job = {
        "id": trial.id,
        "task": plan.settings.trainable,
        "params": trial.params,
        "inputs": plan.prepare(trial, folder / "cache").inputs,
        "layout": dataclasses.asdict(trial.layout),
        "objective": plan.objective.to_json(),
    }
    (folder / "job.json").write_text(json.dumps(job))


def _train_job(rank: int, ranks: int) -> list[Report]:
    """The built-in task's own loop, with no orchestrator around it."""
    job, reports = json.loads(Path("job.json").read_bytes()), []
    place = (rank, ranks, Path.cwd(), None, job["layout"], "cpu")
    trial = _EvaluatedAtTenths(
        job["id"], job["params"], *place, Objective(**job["objective"]), lambda one, save: reports.append(one)
    )
    trainables.TASKS[job["task"]].train(trial, job["inputs"])
    return reports


def _start(way: str, folder: Path) -> SlicedProgram:
    folder.mkdir()
    if way == _TRIAL:
        options = [word for option in (*_POINT, afqmc()) for word in ("--set", option)]
        return SlicedProgram(
            [*SWEEP, "run", "afqmc.yaml", "--profile", "cpu", "--dir", "out", *options], folder, {}
        )
    _write_job(folder)
    prefix, flags = _UNDER_TORCHRUN[way]
    return SlicedProgram([*prefix, *torchrun(2, __name__, *flags)], folder, ENVIRONMENT)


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
        sys.modules[f"{trainables.__name__}.data.batches"]._BATCHES_PER_POOL = 1
    made = _train_job(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    if os.environ["RANK"] == "0":
        Path("marks.json").write_text(json.dumps(_marks(made)))
    sys.modules["torch.distributed"].destroy_process_group()
