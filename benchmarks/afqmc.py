"""The `cpu` profile on all of AFQMC: under the default pruning, and then with its pruned trials finished."""

import tempfile
from pathlib import Path
from statistics import stdev
from typing import Any

from sweeps import Results

from . import measurements
from .measurements import afqmc, measured, print_table
from .programs import SWEEP, timed


def _runs(seed: int, *options_of_each: list[str]) -> list[dict[str, Any]]:
    """Of the whole command, one after the other in the same folder."""
    shared, runs = [f"params.seed={1234 + seed}", f"search.seed={seed}", "parallel=auto", afqmc()], []
    with tempfile.TemporaryDirectory() as scratch:
        for options in options_of_each:
            settings = [word for option in (*shared, *options) for word in ("--set", option)]
            command = [*SWEEP, "run", "afqmc.yaml", "--profile", "cpu", "--dir", "out", *settings]
            seconds, trials = timed(command, Path(scratch)), Results.load(Path(scratch, "out")).trials
            scores = {one.name: one.score for one in trials if one.state == "completed"}
            rows = [[one.name, one.outcome, one.score, one.metrics.get("accuracy")] for one in trials]
            runs.append({"seconds": seconds, "scores": scores, "trials": rows})
    return runs


def _scores_on_further_seeds(name: str) -> list[float]:
    options = [f"params.{value}" for value in name.split()]
    runs = [measured(f"afqmc-seed-{seed}", _runs, seed, options)[0] for seed in measurements.seeds[1:]]
    return [score for run in runs for score in run["scores"].values()]


def main() -> None:
    pruned, full = measured("afqmc", _runs, 0, ["prune=auto"], ["prune=none"])
    print(
        f"{pruned['seconds'] / 60:.1f} minutes, and {full['seconds'] / 60:.1f} more for the pruned trials.\n"
    )
    outcomes = {name: outcome for name, outcome, *_ in pruned["trials"]}
    print_table(
        ("setting", "best dev AUC in the full grid", "accuracy", "under `auto`"),
        (
            [name, f"{score:.4f}", f"{accuracy:.1%}", outcomes[name]]
            for name, _, score, accuracy in full["trials"]
        ),
    )
    grid = full["scores"]
    best, pick = (max(scores, key=scores.get) for scores in (grid, pruned["scores"]))
    print(f"\nThe pick is {grid[best] - grid[pick]:.4f} behind the best.")
    if further := _scores_on_further_seeds(best):
        print(f"The best's standard deviation between seeds is {stdev([grid[best], *further]):.4f}.")
