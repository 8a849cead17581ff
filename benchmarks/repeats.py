"""Real races of MiniLM on a part of Banking77: the `finetune` grid over seeds, and a grid over folds."""

import dataclasses
import itertools
from pathlib import Path
from statistics import fmean
from typing import Any

from sweeps import Results

from . import finetune
from .measurements import has_data, measured, print_table
from .programs import SWEEP, timed
from .race import Race
from .racing import REPEATS, best_after, race


def _run(folder: Path, *options: str) -> dict[str, Any]:
    seconds = timed([*SWEEP, "run", "sweep.yaml", "--dir", "out", *options], folder)
    results = Results.load(folder / "out")
    scores = {one.id: one.score for one in results.trials}
    return {
        "seconds": seconds,
        "steps": sum(report[-1][0] for one in results.trials if (report := one.curves.get("loss"))),
        "settings": [one | {"in_order": list(map(scores.get, one["trials"]))} for one in results.settings],
    }


def _raced_and_whole(grid: Race, params: dict[str, Any]) -> list[dict[str, Any]]:
    """The race, and then the full grid, by running what the race has left out."""
    keys = grid.task_keys(0)
    keys["params"] |= params
    with grid.folder(0, keys) as folder:
        return [_run(folder), _run(folder, "--set", "prune=none")]


def _row(name: str, raced: dict[str, Any], whole: dict[str, Any]) -> list[object]:
    names = [one["name"] for one in whole["settings"]]
    place = names.index(raced["settings"][0]["name"])
    means = [f"{whole['settings'][one]['mean']:.4f}" for one in (place, 0)]
    return [name, f"{raced['seconds']:.0f}", f"{raced['steps'] / whole['steps']:.2f}", place + 1, *means]


def _print_orders(settings: list[dict[str, Any]]) -> None:
    """The seeds' final scores are raced in every order. A pick's regret is in the mean over all seeds."""
    rows = []
    for order in itertools.permutations(range(REPEATS)):
        losses = [[-one["in_order"][seed] for seed in order] for one in settings]
        results, cost = race(losses)
        regrets = (
            settings[0]["mean"] - settings[x]["mean"]
            for x in (results.best.point["x"], best_after(losses, 3))
        )
        rows.append((cost, *regrets))
    means = [f"{fmean(column):.4f}" for column in zip(*rows, strict=True)]
    print_table(("cost, over all orders of the seeds", "regret", "regret of three repeats"), [means])


def main() -> None:
    if not has_data("banking77"):
        return
    grid = finetune.race()
    seeded = dataclasses.replace(grid, space=grid.space | {"seed": [1234 + n for n in range(REPEATS)]})
    smaller = dataclasses.replace(grid, space=grid.space | {"epochs": [3, 5]})
    folds = measured("repeats-folds", _raced_and_whole, smaller, {"folds": REPEATS})
    seeds = measured("repeats-seeds", _raced_and_whole, seeded, {})
    headers = ("grid", "seconds", "steps trained", "pick's place", "its mean", "the best mean")
    print_table(headers, [_row("12 settings on 5 folds", *folds), _row("18 settings on 5 seeds", *seeds)])
    print()
    _print_orders(seeds[1]["settings"])
