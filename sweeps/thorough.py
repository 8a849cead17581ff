"""`sweep doctor --thorough`: a tiny real sweep on each backend, held to the same sweep in one CPU process."""

import importlib.metadata
import shutil
import signal
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import optuna

from .checking.doctor import Finding
from .core.errors import InputError, Problem, counted
from .core.state import TrialState
from .decision.export import export
from .driver.observer import PlainObserver
from .results import Results, TrialResult
from .scheduling import cluster
from .sweep import Sweep

_TOLERANCE = 1e-4
_SWEEP: dict[str, Any] = {
    "trainable": "pair_classification",
    "params": {
        "model": {"layers": 2, "hidden": 32, "heads": 4},
        "data": "generated",
        **{"steps": 20, "log_interval": 1, "dropout": 0, "precision": "fp32"},
    },
    "space": {"lr": [3e-4, 1e-3]},
    "objective": {"metric": "eval_loss", "mode": "min"},
    "limits": {"retries": 0, "silence": 300},
    "prune": optuna.pruners.NopPruner(),  # with any pruner a trial waits at its rungs, where it can be caught
}


class _Interrupter(PlainObserver):
    """Presses Ctrl-C at the first report, if it `is_due`. It prints nothing."""

    def __init__(self, is_due: bool = False) -> None:
        self.is_due = is_due

    def note(self, text: str) -> None:
        pass

    def update(self, trial: TrialResult) -> None:
        if self.is_due and trial.progress:
            self.is_due = False
            signal.raise_signal(signal.SIGINT)


@dataclass(frozen=True)
class _Numbers:
    curves: Any
    """Of each trial, the loss at every step and then its score."""
    logits: Any
    """What the winner's export gives for one input, in plain transformers."""


def run_tiny_sweeps() -> Iterator[Finding]:
    """The folders are kept if anything fails."""
    hardware, folder = cluster.find_hardware(), Path(tempfile.mkdtemp(prefix="sweep-doctor-"))
    device = hardware.device("auto")
    ranks = 2 if device == "cpu" else min(2, hardware.per_node(device))
    if ranks == 1:
        yield Finding("note", "tiny sweep", f"there is one {device.upper()}, so two ranks cannot be tried")
    has_megatron = device != "npu" and any(importlib.metadata.distributions(name="megatron-core"))
    kept, is_sound = f"Its logs are in {folder}.", True
    with cluster.running(hardware):
        try:
            expected = _run(folder / "reference", pauses=False, resources={"device": "cpu"})
        except InputError as error:
            yield Finding("FAILED", "tiny sweep in one CPU process", "it did not run", f"{error}\n{kept}")
            return
        for backend in ("deepspeed", "megatron")[: 1 + has_megatron]:
            topic = f"tiny sweep on {backend}, {counted(ranks, f'{device.upper()} rank')}"
            try:
                found = _run(folder / backend, pauses=True, backend=backend, parallel={"tensor": ranks})
                agrees, text, fix = _compare(found, expected)
            except InputError as error:
                agrees, text, fix = False, "it did not run", str(error)
            is_sound &= agrees
            yield Finding("ok", topic, text) if agrees else Finding("FAILED", topic, text, f"{fix}\n{kept}")
    if is_sound:
        shutil.rmtree(folder)


def _compare(found: _Numbers, expected: _Numbers) -> tuple[bool, str, str]:
    """Whether they agree, how closely, and what to do if not."""
    fix = "Do not trust results from this machine. Try NVIDIA_TF32_OVERRIDE=0, or NCCL_P2P_DISABLE=1."
    if list(map(len, found.curves)) != list(map(len, expected.curves)):
        return False, "steps were lost or repeated at the pause", "Check the disk that holds the checkpoints."
    losses = numpy.abs(numpy.subtract(found.curves, expected.curves)).max()
    logits = numpy.abs(found.logits - expected.logits).max()
    text = f"paused and exported; losses are {losses:.0e} off one process's, and logits {logits:.0e}"
    return bool(losses <= _TOLERANCE and logits <= _TOLERANCE), text, fix


def _run(folder: Path, pauses: bool, **keys: Any) -> _Numbers:
    """Raises InputError."""
    sweep = Sweep(**_SWEEP, **keys)
    if pauses:
        observer = _Interrupter(is_due=True)
        try:
            _check(sweep._run(folder, None, None, False, observer))
        except KeyboardInterrupt:
            if observer.is_due:
                raise
        if not any(trial.state == TrialState.PAUSED for trial in Results.load(folder).trials):
            raise InputError(Problem("no trial saved when the sweep was interrupted"))
    results = _check(sweep._run(folder, None, None, False, _Interrupter()))
    assert results.best
    export(results, results.best, folder / "model", _Interrupter())
    trials = sorted(results.trials, key=lambda trial: trial.params["lr"])
    return _Numbers([[*_losses(trial), trial.score] for trial in trials], _logits(folder / "model"))


def _check(results: Results) -> Results:
    for trial in results.trials:
        if trial.state != TrialState.COMPLETED:
            raise InputError(Problem(trial.error or f"a trial is {trial.outcome}"))
    return results


def _losses(trial: TrialResult) -> list[float]:
    return [loss for _, loss in trial.curves["loss"]]


def _logits(model: Path) -> Any:
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    with torch.no_grad():
        loaded = transformers.AutoModelForSequenceClassification.from_pretrained(model)
        return loaded(torch.arange(5, 15)[None]).logits.numpy()
