"""LoRA on SmolLM2: how soon a further trial trains on a warm gang, and its steps against Trainer's."""

import json
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from sweeps import Results
from sweeps.core.scoring.curve import Report
from sweeps.store.trial_folder import TrialFolder

from .measurements import measured, print_table
from .programs import SWEEP, timed
from .time_slices import SlicedProgram, run_in_turns

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_STEPS, _BATCH, _LENGTH = 20, 4, 64
_WARM_UP_STEPS = 3
_RUN = [*SWEEP, "run", "sweep.yaml", "--dir", "out"]
_ONE_CORE = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}
"""So there is one gang, whose one rank has one thread."""


def _write_sweep(folder: Path, steps: int, space: dict[str, Any]) -> None:
    params = {"model": _MODEL, "data": "generated", "split": "1,0", "log_interval": 1}
    keys = {
        "trainable": "causal_lm",
        "params": params | {"steps": steps, "batch_size": _BATCH, "max_length": _LENGTH},
        "space": space,
        "objective": {"metric": "loss", "mode": "min"},
        "resources": {"device": "cpu"},
        "prune": "none",
    }
    (folder / "sweep.yaml").write_text(json.dumps(keys))


def _reports(folder: Path) -> list[list[Report]]:
    """Of each trial, in the order that they ran."""
    trials = Results.load(folder / "out").trials
    return sorted((TrialFolder(trial.dir).read_reports()[0] for trial in trials), key=lambda own: own[0].time)


def _gaps() -> list[float]:
    """The seconds from one trial's last report to the start of the next one's first step."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_sweep(folder, 2, {"lora.rank": [4, 16], "lr": [1e-4, 3e-4, 1e-3]})
        timed(_RUN, folder, _ONE_CORE)
        return [
            first.time - _BATCH / first.metrics["samples_per_second"] - before[-1].time
            for before, (first, *_) in pairwise(_reports(folder))
        ]


def _rates() -> list[float]:
    """Steps a second, in a trial and with Trainer. The two take turns of a second."""
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        _write_sweep(Path(ours), _STEPS, {"lora.rank": [16]})
        script = [
            sys.executable,
            "-m",
            f"{__package__}.lora_script",
            _MODEL,
            *map(str, (_STEPS, _BATCH, _LENGTH)),
        ]
        programs = [
            SlicedProgram(_RUN, Path(ours), _ONE_CORE),
            SlicedProgram(["chrt", "--batch", "0", *script], Path(theirs), {"OMP_NUM_THREADS": "1"}),
        ]
        run_in_turns(programs)
        times = [
            [report.time for report in _reports(Path(ours))[0]],
            json.loads(Path(theirs, "times.json").read_bytes()),
        ]
    return [
        (_STEPS - _WARM_UP_STEPS)
        / (program.seconds_by(own[-1]) - program.seconds_by(own[_WARM_UP_STEPS - 1]))
        for program, own in zip(programs, times, strict=True)
    ]


def main() -> None:
    gaps, (ours, theirs) = measured("lora-gaps", _gaps), measured("lora-rates", _rates)
    rows = [
        ["seconds between two trials", f"{median(gaps):.2f} ({min(gaps):.2f} to {max(gaps):.2f})"],
        ["steps a second in a trial, and with Trainer", f"{ours:.3f}, {theirs:.3f}: {ours / theirs:.1%}"],
    ]
    print_table(("measure", "result"), rows)
