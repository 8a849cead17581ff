"""Reviews the trials of a folder of format 1 or 2, whose scores may not be what a run by hand gives.

Their curves say too little, so a trial's files and the words in its code decide whom to doubt.
"""

import contextlib
import inspect
import math
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.durability import read_json
from ...core.scoring.curve import Curve, Report
from ...core.state import Status, TrialState
from ...planning.plan import Plan
from ...scripts.job import Job
from ...store.trial_folder import TrialFolder
from ..registry import TrialRegistry
from ..sweep_trial import SweepTrial
from .changes import CHOOSE, OnChange, Revision

_MAX_NAMED = 20
_LOADS_BEST = re.compile(rb"load_best_model_at_end(?:q.|r....|\x94)?\x88", re.DOTALL)
"""In a pickle, the name and then True."""
_OWN_GENERATOR = re.compile(r"Generator\(|default_rng\(|RandomState\(|Random\(|Collator\w*\([^)]*seed")
_SUMMARY = re.compile(r"\.summary\b|define_metric\(.*summary")
_RETURNS = re.compile(r"\breturn +(?!None\b|\d+\s*$)\S", re.MULTILINE)
_REMEMBERS = re.compile(r"\bwandb\b|\bAccelerator\b|\bTrainer\b|\bglobal +\w|^\S.*seed\w*\(", re.MULTILINE)


def review(registry: TrialRegistry, revisions: list[Revision]) -> None:
    """Scores the unreviewed trials again where their files allow that, and else notes any doubt of them."""
    if not (unreviewed := [one for one in revisions if not one.status.is_reviewed]):
        return
    entry = registry.plan.trainable.entry()
    script = _Script(entry if isinstance(entry, Job) else None, _code_of(registry.plan, unreviewed[0].trial))
    trained_again = script.trained_again(one.trial.folder for one in unreviewed)
    for revision in unreviewed:
        status, folder = revision.status, revision.trial.folder
        status.is_reviewed = True
        revision.revise()
        curve = registry.read_curve(revision.trial)
        if report := script.loaded_best(folder, status):
            curve.add(report)
            status.score_again(curve)
            revision.last_report = report
            revision.revise("scored again, by the best model that the script loaded")
        has_result = status.state is TrialState.COMPLETED or status.pruned
        if script.job and status.checkpoint and not has_result:
            status.checkpoint = None
            if status.state is TrialState.PAUSED:
                status.suspend()
                revision.revise("to start again, since an earlier release's checkpoint cannot be checked")
        status.doubt = script.doubt(folder, status, curve, trained_again) if has_result else None


def settle_doubts(revisions: list[Revision], on_change: OnChange | None) -> list[str]:
    """Keeps or redoes the doubted trials as `on_change` says. Without it, returns a note for each doubt."""
    doubted = defaultdict[str, list[str]](list)
    for revision in revisions:
        if (doubt := revision.status.doubt) and on_change == "redo":
            revision.set_aside(doubt)
        elif doubt and on_change == "keep":
            revision.status.doubt = None
            revision.revise(f"kept, though {doubt}")
        elif doubt:
            doubted[doubt].append(revision.trial.id)
    return [
        f"An earlier release ran {', '.join(ids[:_MAX_NAMED])}"
        + f" and {len(ids) - _MAX_NAMED} more" * (len(ids) > _MAX_NAMED)
        + f", and each result is in doubt, since {doubt}. {CHOOSE}"
        for doubt, ids in doubted.items()
    ]


def _code_of(plan: Plan, trial: SweepTrial) -> str:
    """The text of the user's own code, as far as it can be read."""
    if callable(function := plan.settings.trainable):
        try:
            return inspect.getsource(getattr(function, "func", function))
        except (OSError, TypeError):  # it was typed at a prompt, or is an object
            return ""
    files = (plan.cwd / name for name in trial.prepared.fingerprint if name.endswith(".py"))
    return "\n".join(file.read_text(errors="replace") for file in files if file.is_file())


@dataclass(frozen=True)
class _Script:
    """What the trials ran: the sweep's command, if it has one, and the text of the user's own code."""

    job: Job | None
    code: str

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
        """Why the result of a completed or pruned trial may be wrong."""
        is_completed = status.state is TrialState.COMPLETED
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
