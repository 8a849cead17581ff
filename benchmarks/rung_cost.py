"""What `prune: auto` costs on recorded curves once its evaluations are paid for, at all rungs and at few."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from statistics import fmean

from sweeps.core.optuna_logging import quiet_optuna
from sweeps.core.rungs import FEW_RUNGS, RUNGS
from sweeps.core.state import TrialState
from sweeps.policies.pick_quality import quality
from sweeps.policies.recorded_run import RecordedRun, Stage
from sweeps.policies.replay import ReplayedSweep, draw, read_tasks

from .measurements import measured, print_table
from .replay import CONFIGS, DRAWS, curve_files

_SHARES = (0.01, 0.05, 0.1, 0.15, 0.2)
"""Of one evaluation in the mean time of a training."""


def _scored_at(run: RecordedRun, rungs: Collection[int]) -> RecordedRun:
    def reduced(stage: Stage) -> Stage:
        return dataclasses.replace(stage, rungs={at: one for at, one in stage.rungs.items() if at in rungs})

    stages = [reduced(stage) for stage in run.stages if max(stage.rungs) in rungs]
    return dataclasses.replace(run, stages=stages, end=reduced(run.end))


def _outcome(sweep: ReplayedSweep) -> tuple[float, float, float]:
    """The share of the training, the evaluations of a mean trial with its final one, and the regret."""
    evaluations = (len(one.rungs) + (one.state is TrialState.COMPLETED) for one in sweep.ended.values())
    return sweep.cost, fmean(evaluations), quality(sweep.pick, sweep.ordered)["regret"]


def _replay(file: Path, rungs: Collection[int]) -> list[float]:
    tasks, configs = read_tasks(file, CONFIGS)
    tasks = [[_scored_at(run, rungs) for run in runs] for runs in tasks]
    with quiet_optuna():
        outcomes = [_outcome(ReplayedSweep(runs, "auto", True)) for runs in draw(tasks, configs, DRAWS, 0)]
    return list(map(fmean, zip(*outcomes, strict=True)))


def main() -> None:
    if not (files := curve_files()):
        return
    rows = []
    for label, rungs in {"all": RUNGS, "few": FEW_RUNGS}.items():
        by_file = [measured(f"rung_cost-{name}-{label}", _replay, one, rungs) for name, one in files.items()]
        training, evaluations, regret = map(fmean, zip(*by_file, strict=True))
        costs = [f"{(training + evaluations * share) / (1 + share):.2f}" for share in _SHARES]
        rows.append([label, f"{training:.2f}", f"{evaluations:.1f}", f"{regret:.3f}", *costs])
    print_table(("rungs", "training", "evaluations", "regret", *(f"{one:.0%}" for one in _SHARES)), rows)
