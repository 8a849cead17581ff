"""How well a pruned trial's chance of winning is calibrated, on each curve file with that file left out."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from sweeps.core.quiet import quiet_optuna
from sweeps.core.scoring.outlook import INTERCEPT, SLOPE, likeliest, standard_gap
from sweeps.policies.replay import FREE, Charges, ReplayedSweep, draw, read_tasks

from .measurements import measured, print_table
from .replay import CONFIGS, curve_files

_DRAWS = 150
"""Of each file, in each of the `_WAYS`."""
_WAYS = list(itertools.product((True, False), (FREE, Charges(evaluation=0.05))))
"""With and without pauses; scored on the whole dev set, and on a sample."""
_BINS = (0, 0.003, 0.01, 0.02, 0.03, 0.05, 1)
_NEWTON_STEPS = 25

Pruned = list[tuple[float, bool, bool]]
"""For each pruned trial of a draw: its standard gap, whether it beats the pick, and whether it beats all."""
Forecast = list[tuple[float, bool, bool]]
"""The same, with its chance in place of its gap."""


def _pruned_of(sweep: ReplayedSweep, winner: str) -> Pruned:
    pick, best, objective = sweep.pick, sweep.ordered[0], sweep.runs[winner].objective
    pruned = ((one, sweep.runs[trial].final_cost) for trial, one in sweep.ended.items() if one.pruned)
    return [
        (standard_gap(one, sweep.ended[winner], objective), cost < pick, cost == best < pick)
        for one, cost in pruned
    ]


def _draws(file: Path) -> list[Pruned]:
    tasks, found = read_tasks(file, CONFIGS), []
    with quiet_optuna():
        for way, (can_pause, charges) in enumerate(_WAYS):
            for seed, runs in enumerate(draw(*tasks, _DRAWS, way)):
                sweep = ReplayedSweep(runs, "auto", can_pause, charges, seed)
                found += [_pruned_of(sweep, sweep.winner)] if sweep.winner else []
    return found


def _columns(draws: Sequence[Pruned]) -> Any:
    return np.array(list(itertools.chain(*draws)), dtype=float).T


def _fit(draws: Sequence[Pruned]) -> tuple[float, float]:
    """The intercept and the slope of the greatest likelihood."""
    gaps, wins, _ = _columns(draws)
    design, weights = np.stack([np.ones_like(gaps), gaps]), np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        chances = expit(weights @ design)
        weights += np.linalg.solve((design * chances * (1 - chances)) @ design.T, design @ (wins - chances))
    return weights[0], weights[1]


def _forecasts(draws: Sequence[Pruned], others: Sequence[Pruned]) -> list[Forecast]:
    intercept, slope = _fit(others)
    return [[(expit(intercept + slope * gap), wins, best) for gap, wins, best in one] for one in draws]


def _row(label: str, draws: Sequence[Forecast], constant: Any) -> list[object]:
    """`constant` is the share of winners among the other files' pruned trials."""
    chances, wins, _ = _columns(draws)
    named = [[one[place] for place in likeliest(dict(enumerate(row[0] for row in one)))] for one in draws]
    lost, found = (sum(any(row[2] for row in one) for one in among) for among in (draws, named))
    return [
        *(label, f"{chances.mean():.1%}", f"{wins.mean():.1%}"),
        *(f"{np.mean((forecast - wins) ** 2):.4f}" for forecast in (chances, constant)),
        f"{sum(map(len, named)) / len(draws):.1f} of {len(wins) / len(draws):.1f}",
        f"{found} of {lost}",
    ]


def _print_bins(draws: Sequence[Forecast]) -> None:
    chances, wins, _ = _columns(draws)
    bins = {
        f"{100 * low:g}% to {100 * high:g}%": (low <= chances) & (chances < high)
        for low, high in itertools.pairwise(_BINS)
    }
    print_table(
        ("chance", "pruned trials", "predicted", "observed"),
        (
            [label, within.sum(), f"{chances[within].mean():.1%}", f"{wins[within].mean():.1%}"]
            for label, within in bins.items()
            if within.any()
        ),
    )


def main() -> None:
    files = {name: measured(f"chances-{name}", _draws, file) for name, file in curve_files().items()}
    if len(files) < 2:
        print("Leaving one file out takes two or more.")
        return
    rows, everything, constants = [], [], []
    for name, draws in files.items():
        others = [one for other in files if other != name for one in files[other]]
        forecasts, constant = _forecasts(draws, others), _columns(others)[1].mean()
        rows.append(_row(f"`{name}`", forecasts, constant))
        everything += forecasts
        constants += [constant] * sum(map(len, draws))
    _print_bins(everything)
    print()
    headers = ("file left out", "predicted", "observed", "Brier score", "a constant's")
    print_table(
        (*headers, "named, of the pruned, a draw", "lost winners that were named"),
        [*rows, _row("all", everything, np.array(constants))],
    )
    intercept, slope = _fit(list(itertools.chain(*files.values())))
    print(f"\nAll files give the constants {intercept:.2f} and {slope:.2f}. In use: {INTERCEPT} and {SLOPE}.")
