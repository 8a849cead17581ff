"""The `demo` grid, side by side with three other ways to run it, over three seeds."""

from statistics import fmean, stdev
from typing import Any

from .contestants import run_baseline, run_ours
from .measurements import measured, print_table

SEEDS = range(3)
AUTO = "parallel=auto"
_BASELINES = {
    "shell_loop": "(a) a shell loop over torchrun",
    "ray_train": "(b) Ray Tune and Ray Train, with ASHA",
    "optuna_torchrun": "(c) Optuna's median pruner over torchrun",
}


def full_grid(seed: int) -> dict[str, float]:
    return measured(f"shell_loop-{seed}", run_baseline, "shell_loop", seed)["scores"]


def standing(run: dict[str, Any], seed: int) -> tuple[int, float]:
    """Of its pick in the full grid: the place, and how far it is behind the best."""
    grid = full_grid(seed)
    score = grid[max(run["scores"], key=run["scores"].get)]
    return 1 + sum(other > score for other in grid.values()), max(grid.values()) - score


def main() -> None:
    runs: dict[str, list[dict[str, Any]]] = {}
    for seed in SEEDS:
        for name, label in _BASELINES.items():
            runs.setdefault(label, []).append(measured(f"{name}-{seed}", run_baseline, name, seed))
        runs.setdefault("(d) sweep, at TP 2", []).append(measured(f"tp2-{seed}", run_ours, seed, []))
        runs.setdefault("(d) sweep, `parallel: auto`", []).append(
            measured(f"auto-{seed}", run_ours, seed, [AUTO])
        )
    loop = fmean(run["seconds"] for run in runs[_BASELINES["shell_loop"]])
    rows = []
    for label, own in runs.items():
        seconds, standings = [run["seconds"] for run in own], list(map(standing, own, SEEDS))
        rows.append(
            [
                *(
                    label,
                    f"{fmean(seconds):.1f} ({min(seconds):.0f} to {max(seconds):.0f})",
                    f"{loop / fmean(seconds):.1f}",
                ),
                f"{fmean(run['rank_seconds'] for run in own):.0f}",
                ", ".join(str(place) for place, _ in standings),
                ", ".join(f"{gap:.3f}" for _, gap in standings),
                ", ".join(str(run.get("gang_starts", "")) for run in own if "gang_starts" in run),
            ]
        )
    print_table(
        ("way", "seconds", "times (a)", "rank-seconds", "pick's place", "behind the best", "gang starts"),
        rows,
    )
    grids = list(map(full_grid, SEEDS))
    best = max(grids[0], key=lambda name: fmean(grid[name] for grid in grids))
    noise = stdev(grid[best] for grid in grids)
    print(f"\nBetween seeds, the score of the best setting has a standard deviation of {noise:.3f}.")
