"""The race over repeats together with pruning, on recorded curves with simulated noise between seeds."""

import functools
import itertools
import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, median

from sweeps.own import ROOT
from sweeps.policies.replay import read_tasks
from sweeps.policies.replay.recorded_run import RecordedRun

from .measurements import measured, print_table
from .racing import REPEATS, means, race_curves
from .replay import curve_files

MINILM = ROOT / "examples" / "minilm_curves.csv"
_SETTINGS, _STEPS, _DRAWS = 12, 20, 60
_NOISES = (0.05, 0.15, 0.45)
"""The standard deviation between seeds, as a share of the way from the best setting to the median one."""


@functools.cache
def _tasks(file: Path) -> list[list[RecordedRun]]:
    """The runs of each task that have a curve and a score."""
    tasks = read_tasks(file, _SETTINGS)[0]
    scored = ([run for run in runs if run.score is not None and run.stages] for runs in tasks)
    return [runs for runs in scored if len(runs) >= _SETTINGS]


def _losses(run: RecordedRun) -> dict[int, float]:
    """By step, at the rungs that it has and at its end."""
    rungs = run.stages[-1].rungs.items()
    return {rung * _STEPS // 100: run.objective.cost(value) for rung, value in rungs} | {
        _STEPS: run.final_cost
    }


def one_draw(file: Path, seed: int) -> dict[str, float]:
    """A seed shifts a whole curve, so a setting that starts slowly does so on every seed."""
    generator = random.Random(f"{file.name} {seed}")
    curves = list(map(_losses, generator.sample(generator.choice(_tasks(file)), _SETTINGS)))
    true = [curve[_STEPS] for curve in curves]
    unit = median(true) - min(true) or 1
    noise = unit * _NOISES[seed % len(_NOISES)]
    shifts = [[generator.gauss(0, noise) for _ in range(REPEATS)] for _ in curves]

    def metrics(x: int, repeat: int, step: int) -> dict[str, float]:
        return {"loss": curves[x][step] + shifts[x][repeat]} if step in curves[x] else {}

    results, cost = race_curves(_SETTINGS, REPEATS, _STEPS, metrics)
    whole = [mean + fmean(own) for mean, own in zip(true, shifts, strict=True)]
    behind = whole[results.best.point["x"]] - min(whole)
    return {"cost": cost, "the full grid's winner": float(behind == 0), "regret": min(1, behind / unit)}


def _row(file: Path) -> dict[str, float]:
    with ProcessPoolExecutor() as pool:
        return means(list(pool.map(one_draw, itertools.repeat(file), range(_DRAWS))))


def main() -> None:
    files = {"minilm": MINILM} | curve_files()
    rows = {name: measured(f"racing-curves-{name}", _row, file) for name, file in files.items()}
    rows["all"] = means(list(rows.values()))
    print_table(
        ("curves", *rows["all"]),
        ([name, *(f"{one:.3f}" for one in row.values())] for name, row in rows.items()),
    )
