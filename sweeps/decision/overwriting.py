"""Refuses a rerun that would write over a model which a trial has left outside its own folder."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from ..core.errors import InputError, Problem
from ..kinds.weights import WEIGHT_SUFFIXES
from ..planning.plan import Plan
from ..results import TrialResult

_CLOCK_SLACK_SECONDS = 0.05


def refuse_overwriting(plan: Plan, trials: Iterable[TrialResult]) -> None:
    """Looks where the reruns' arguments point for weights that were written while one of `trials` ran."""
    workdir = plan.trainable.workdir
    if workdir is None:
        return
    spans = [(trial.id, span[1], span[2]) for trial in trials for span in trial._spans]
    texts = {text for rerun in plan.trials for text in plan.trainable.given_texts(rerun.params)}
    for path in sorted(
        {(workdir / text).resolve() for text in texts if "\0" not in text and len(text) < 255}
    ):
        for file in () if workdir.resolve().is_relative_to(path) else _weights_in(path):
            written = file.stat().st_mtime
            for trial_id, began, ended in spans:
                if began <= written <= ended + _CLOCK_SLACK_SECONDS:
                    cause = f"{file} was written while trial {trial_id} ran, and a rerun may write over it"
                    fix = f"Move {path} to another place first. In new sweeps, write into `${{trial_dir}}`."
                    raise InputError(Problem(cause, fix))


def _weights_in(path: Path) -> Iterator[Path]:
    files = (path, *path.glob("*"), *path.glob("*/*")) if path.is_dir() else (path,)
    return (file for file in files if file.suffix in WEIGHT_SUFFIXES and file.is_file())
