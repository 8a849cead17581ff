"""Reviews the trials of a folder of format 1 or 2, whose scores may not be what a run by hand gives.

Their curves say too little, so a trial's files and the words in its code decide whom to doubt.
"""

import contextlib
import math
import re
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.scoring.curve import Curve, Report
from ..core.state import Status, TrialState
from ..kinds.base import Trainable
from ..scripts.job import Job
from ..store.folder import read_json
from ..store.trial_folder import TrialFolder

_LOADS_BEST = re.compile(rb"load_best_model_at_end(?:q.|r....|\x94)?\x88", re.DOTALL)
"""In a pickle, the name and then True."""
_OWN_GENERATOR = re.compile(r"Generator\(|default_rng\(|RandomState\(|Random\(|Collator\w*\([^)]*seed")
_SUMMARY = re.compile(r"\.summary\b|define_metric\(.*summary")
_RETURNS = re.compile(r"\breturn +(?!None\b|\d+\s*$)\S", re.MULTILINE)
_REMEMBERS = re.compile(r"\bwandb\b|\bAccelerator\b|\bTrainer\b|\bglobal +\w|^\S.*seed\w*\(", re.MULTILINE)


@dataclass(frozen=True)
class Review:
    """`job` is the sweep's command, if it has one, and `code` the text of the user's own code."""

    job: Job | None
    code: str

    @classmethod
    def of(cls, trainable: Trainable, cwd: Path, fingerprint: Mapping[str, str]) -> "Review":
        entry = trainable.entry()
        return cls(entry if isinstance(entry, Job) else None, trainable.source_text(cwd, fingerprint))

    def trained_again(self, folders: Iterable[TrialFolder]) -> bool:
        """Whether some script did. The steps of its later trainings were each reported as the last."""
        curves = (folder.read_reports()[0] for folder in folders if self.job and self.job.is_hooked)
        return any(len({one.step for one in reports if one.step == one.total}) > 1 for reports in curves)

    def loaded_best(self, folder: TrialFolder, status: Status) -> Report | None:
        """The report that gives a completed script the score of the best model that it loaded."""
        if not (self.job and status.state is TrialState.COMPLETED and _loads_best(folder)):
            return None
        reports, step = folder.read_reports()[0], _best_step(folder)
        own = [one for one in reports if one.step == step and not one.is_extra]
        metrics = {name: value for one in own for name, value in one.metrics.items() if _is_of_dev(name)}
        if not (metrics and folder.has_curve_of(status)):
            return None
        return Report(status.step, reports[-1].total, metrics, time=reports[-1].time, loaded_step=step)

    def doubt(self, folder: TrialFolder, status: Status, curve: Curve, trained_again: bool) -> str | None:
        """Why the result of a finished trial may be wrong."""
        is_completed = status.state is TrialState.COMPLETED
        if not (is_completed or status.pruned):
            return None
        if self.job is None:
            has_curve = curve.reports > 1 or curve.progress > 0
            doubts: dict[str, object] = {
                "the value that its function returns was left out": (
                    is_completed and has_curve and curve.objective.at == "last" and _RETURNS.search(self.code)
                ),
                "its process may have kept state from other trials": _REMEMBERS.search(self.code),
            }
        else:
            was_paused = self.job.hook_saves and status.attempts > 1 and status.checkpoint
            doubts = {
                "its script was restarted with no check that it was the same run": was_paused,
                "it was not judged by its best model": not status.loaded_step and _loads_best(folder),
                "it was pruned on the first of several trainings": status.pruned and trained_again,
                "added evaluations may have drawn from its script's generators": (
                    _OWN_GENERATOR.search(self.code) and any(one.is_extra for one in folder.read_reports()[0])
                ),
                "W&B's summary was left out": "wandb" in self.code and _SUMMARY.search(self.code),
                "it ended early, perhaps by a signal": (
                    is_completed and curve.is_short and "EarlyStopping" not in self.code
                ),
            }
        return next((doubt for doubt, holds in doubts.items() if holds), None)


def _is_of_dev(name: str) -> bool:
    return name.startswith("eval_") or name == "accuracy"


def _loads_best(folder: TrialFolder) -> bool:
    """Its pickled arguments are read as bytes, and never run."""
    for file in folder.output.rglob("training_args.bin"):
        with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
            pickles = (name for name in archive.namelist() if name.endswith("data.pkl"))
            return any(_LOADS_BEST.search(archive.read(name)) for name in pickles)
    return False


def _best_step(folder: TrialFolder) -> int | None:
    states = (read_json(file) for file in folder.output.rglob("trainer_state.json"))
    latest: dict[str, Any] = max(states, key=lambda state: state.get("global_step", -math.inf), default={})
    number = Path(latest.get("best_model_checkpoint") or "").name.rpartition("-")[2]
    return int(number) if number.isdecimal() else None
