"""The `cpu` profile on all of AFQMC: under the default pruning, and then with its pruned trials finished."""

import tempfile
from pathlib import Path
from statistics import stdev
from typing import Any

from .contestants import run_in, run_ours
from .measurements import afqmc, measured, print_table
from .race import AUTO, SEEDS


def _pruned_then_full() -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        return [
            run_in(Path(scratch), 0, [AUTO, afqmc(), f"prune={name}"], "cpu") for name in ("auto", "none")
        ]


def _seed_noise(name: str, first_score: float) -> float:
    """The standard deviation of that setting's score between seeds."""
    options = [AUTO, afqmc(), *(f"params.{value}" for value in name.split())]
    runs = [measured(f"afqmc-best-{seed}", run_ours, seed, options, "cpu") for seed in SEEDS[1:]]
    return stdev([first_score, *(score for run in runs for score in run["scores"].values())])


def main() -> None:
    pruned, full = measured("afqmc", _pruned_then_full)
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
    noise = _seed_noise(best, grid[best])
    print(f"\nThe pick is {grid[best] - grid[pick]:.4f} behind the best, whose seed noise is {noise:.4f}.")
