"""What it costs that, under `objective.require`, only completed trials prune others."""

import dataclasses
from pathlib import Path
from statistics import fmean

from sweeps.core.quiet import quiet_optuna
from sweeps.policies.replay import ReplayedSweep, draw, quality, read_tasks

from .measurements import measured, print_table
from .replay import CONFIGS, cell, curve_files

DRAWS = 200


def _measure(file: Path, require: tuple[str, ...]) -> dict[str, float]:
    rows = []
    with quiet_optuna():
        for runs in draw(*read_tasks(file, CONFIGS), DRAWS, seed=0):
            objective = dataclasses.replace(runs[0].objective, require=require)
            sweep = ReplayedSweep(
                [dataclasses.replace(run, objective=objective) for run in runs], "auto", True
            )
            rows.append({"cost": sweep.cost, **quality(sweep.pick, sweep.ordered)})
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


def main() -> None:
    """The requirement is one that every run meets, so both columns have the same winner to find."""
    rows = (
        [
            name,
            *(
                cell(measured(f"requirements-{name}-{len(one)}", _measure, file, one))
                for one in ((), ("0 < 1",))
            ),
        ]
        for name, file in curve_files().items()
    )
    print_table(("file", "`auto`", "with a requirement"), rows)
