"""The race over repeats in the real driver, on simulated scores: its cost, its regret and its intervals."""

import itertools
import random
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import fmean

from sweeps import Results, Sweep
from tests.simulation import Simulation

from .measurements import measured, print_table

SETTINGS, REPEATS, _DRAWS = 18, 5, 60
GAPS = (0.2, 0.5, 1, 2, 5)
"""In units of the noise, which is the standard deviation of one score."""
SHAPES: dict[str, Callable[[random.Random], list[float]]] = {
    "each a gap behind the last": lambda generator: generator.sample(range(SETTINGS), SETTINGS),
    "normal, a gap wide": lambda generator: [generator.gauss(0, 1) for _ in range(SETTINGS)],
    "one a gap ahead of all others": lambda generator: generator.sample([0] + [1] * (SETTINGS - 1), SETTINGS),
}
"""The settings' true losses, in gaps."""


def race_curves(
    settings: int, repeats: int, steps: int, metrics: Callable[[int, int, int], dict[str, float]]
) -> tuple[Results, float]:
    """Races `metrics(setting, seed, step)`. Returns the results, and the share of the steps that was run."""
    space = {"x": range(settings), "seed": range(repeats)}
    sweep = Sweep(
        trainable=print, params={"total": steps}, space=space, objective={"metric": "loss", "mode": "min"}
    )
    with tempfile.TemporaryDirectory() as folder:
        simulation = Simulation(sweep, folder, loss=lambda one, step: metrics(one["x"], one["seed"], step))
        return simulation.run(), simulation.steps / (settings * repeats * steps)


def race(losses: Sequence[Sequence[float]]) -> tuple[Results, float]:
    """Races a table of final losses by setting and seed."""
    return race_curves(len(losses), len(losses[0]), 1, lambda x, seed, _: {"loss": losses[x][seed]})


def best_after(losses: Sequence[Sequence[float]], repeats: int) -> int:
    """The setting that wins if all run so many repeats."""
    return min(range(len(losses)), key=lambda x: sum(losses[x][:repeats]))


def one_draw(shape: str, gap: float, seed: int) -> dict[str, float]:
    """A repeat shifts all settings alike, by as much as the noise."""
    generator = random.Random(f"{shape} {gap} {seed}")
    true, shifts = (
        [gap * one for one in SHAPES[shape](generator)],
        [generator.gauss(0, 1) for _ in range(REPEATS)],
    )
    losses = [[mean + shift + generator.gauss(0, 1) for shift in shifts] for mean in true]
    results, cost = race(losses)
    settings = {one["point"]["x"]: one for one in results.settings}
    pick = next(iter(settings))

    def covers(key: str, origin: float) -> list[bool]:
        return [ends[0] <= true[x] - origin <= ends[1] for x, one in settings.items() if (ends := one[key])]

    return {
        "cost": cost,
        "regret": true[pick] - min(true),
        "regret of three repeats": true[best_after(losses, 3)] - min(true),
        "regret of all five": true[best_after(losses, REPEATS)] - min(true),
        "a mean's interval covers": fmean(covers("interval", 0)),
        "all margins' intervals cover": all(covers("behind_interval", true[pick])),
    }


def _cell(shape: str, gap: float) -> dict[str, float]:
    with ProcessPoolExecutor() as pool:
        return means(list(pool.map(one_draw, itertools.repeat(shape), itertools.repeat(gap), range(_DRAWS))))


def means(rows: list[dict[str, float]]) -> dict[str, float]:
    """Of each column."""
    return {name: fmean(row[name] for row in rows) for name in rows[0]}


def main() -> None:
    rows = []
    for place, shape in enumerate(SHAPES):
        cells = {str(gap): measured(f"racing-{place}-{gap}", _cell, shape, gap) for gap in GAPS}
        cells["all"] = means(list(cells.values()))
        rows += [[shape, gap, *(f"{value:.3f}" for value in cell.values())] for gap, cell in cells.items()]
    print_table(("true means", "gap", *cells["all"]), rows)
