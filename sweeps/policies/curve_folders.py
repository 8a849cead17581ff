"""Reads the learning curves of a sweep folder, for `sweep replay`."""

from pathlib import Path

from ..core.errors import InputError, Problem, counted
from ..core.scoring.objective import Objective
from ..core.state import TrialState
from ..own.search_spaces import flatten
from ..store.folder import SweepFolder
from ..store.journal import Journal
from .recorded_run import RecordedRun


def read_sweep_folder(path: Path) -> list[RecordedRun]:
    """Its trials that completed or diverged, with steps as their compute. Raises InputError."""
    folder = SweepFolder(path)
    if (manifest := folder.read_manifest()) is None:
        fix = "Give a folder that `sweep run` wrote, or a CSV file of curves."
        raise InputError(Problem(f"{path} is not a sweep folder", fix))
    objective, journal = Objective(**manifest.objective), Journal(folder.journal)
    if journal.is_damaged:
        raise InputError(Problem(f"{folder.journal} is damaged", "Run the sweep again, which mends it."))
    stored = journal.trials
    trials = [stored[listed["id"]] for listed in manifest.trials if listed["id"] in stored]
    if pruned := sum(trial.status.pruned is not None for trial in trials):
        cause = f"pruning stopped {counted(pruned, 'trial')} of {path}, so the true winner is not known"
        raise InputError(Problem(cause, "Run the sweep again with `--set prune=none`, which completes them."))
    runs = []
    for trial in trials:
        if trial.status.state not in (TrialState.COMPLETED, TrialState.DIVERGED):
            continue
        reports, _ = (own := folder.trial(trial.definition.id)).read_reports()
        if not (reports and own.has_curve_of(trial.status)):
            cause = f"the curve of trial {trial.definition.id} is gone or damaged: {own.reports}"
            raise InputError(Problem(cause, "Replay a whole copy of the sweep folder."))
        points = [(report, float(report.step)) for report in reports]
        runs.append(
            RecordedRun.of(points, objective, flatten(trial.definition.params), trial.status.protected)
        )
    if not any(run.stages for run in runs):
        cause = f"no finished trial of {path} reported `{objective.metric}` at a known share of its schedule"
        raise InputError(
            Problem(cause, "Replay needs trials that evaluate before their end, and give a total.")
        )
    return runs
