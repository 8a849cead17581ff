"""The pruning policies on recorded curves: for free, and with evaluations charged."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from sweeps.own import ROOT
from sweeps.policies.replay import FREE, Charges, replay

from . import measurements
from .measurements import measured, print_table

CONFIGS, DRAWS = 18, 600
WIDE = ("alexnet_imagenet", "deberta_mnli", "imdb_rnn")
"""Random searches in which most settings are plainly bad. The other files are narrow grids."""
_FINETUNE_CONFIGS = 12
"""Of its 18, so that draws differ in their winner."""
_EVALUATIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
"""The cost of one, where a mean training costs 1."""
_DEV_ROWS = (1000, 10_000, 200)


def curve_files() -> dict[str, Path]:
    folder = measurements.data / "curves"
    files = {file.name.partition(".")[0]: file for file in sorted(folder.glob("*.csv*"))}
    if not files:
        print(f"There are no curve files in {folder}.")
    return files


def cell(outcome: Mapping[str, float]) -> str:
    return f"{outcome['cost']:.2f} / {outcome['top3_kept']:.3f} / {outcome['regret']:.3f}"


def _means(outcomes: Mapping[str, Mapping[str, float]]) -> str:
    cost, regret = (fmean(one[name] for one in outcomes.values()) for name in ("cost", "regret"))
    return f"{cost:.3f} / {regret:.3f}"


def _outcomes(
    files: Mapping[str, Path], configs: int, prune: str, can_pause: bool = True, charges: Charges = FREE
) -> dict[str, Any]:
    label = f"{prune}-{can_pause}-{charges.evaluation}-{charges.dev_rows}"
    return {
        name: measured(f"replay-{name}-{label}", replay, file, configs, DRAWS, prune, 0, can_pause, charges)
        for name, file in files.items()
    }


def _print_policies(files: Mapping[str, Path], configs: int) -> None:
    auto = _outcomes(files, configs, "auto")
    ways = {
        "`auto`": auto,
        "a random subset": {name: one["random"] | {"cost": one["cost"]} for name, one in auto.items()},
        "`auto`, `--no-pause`": _outcomes(files, configs, "auto", can_pause=False),
        "`auto`, `--evaluation 0.05`": _outcomes(files, configs, "auto", charges=Charges(0.05)),
    }
    ways |= {
        f"`{one}`": _outcomes(files, configs, one) for one in ("cautious", "moderate", "aggressive", "median")
    }
    rows = ([label, *map(cell, outcomes.values()), _means(outcomes)] for label, outcomes in ways.items())
    print_table((f"{configs} runs", *(f"`{name}`" for name in files), "mean cost / regret"), rows)
    print()


def _print_charges(files: Mapping[str, Path]) -> None:
    def charged(evaluation: float, dev_rows: int) -> str:
        outcomes = _outcomes(files, CONFIGS, "auto", charges=Charges(evaluation, dev_rows=dev_rows))
        return f"{_means(outcomes)} / {max(one['cost'] for one in outcomes.values()):.2f}"

    print("The mean cost, the mean regret, and the cost on the dearest file:\n")
    print_table(
        ("an evaluation costs", *(f"{rows:,} dev rows" for rows in _DEV_ROWS)),
        ([f"{share:.0%}", *(charged(share, rows) for rows in _DEV_ROWS)] for share in _EVALUATIONS),
    )


def main() -> None:
    _print_policies({"minilm": ROOT / "examples" / "minilm_curves.csv"}, _FINETUNE_CONFIGS)
    if files := curve_files():
        _print_policies(files, CONFIGS)
        _print_charges(files)
