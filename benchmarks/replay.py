"""The pruning policies on recorded curves, beside a random subset at the cost of `auto`."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from sweeps.core.optuna_logging import quiet_optuna
from sweeps.core.outlook import worth_finishing
from sweeps.core.own_packages import ROOT
from sweeps.policies.curve_files import read_curves
from sweeps.policies.replay import ReplayedSweep, draw, read_tasks, replay

from . import measurements
from .measurements import measured, print_table

CONFIGS, DRAWS = 18, 600
WIDE = ("alexnet_imagenet", "deberta_mnli", "imdb_rnn")
"""Random searches in which most settings are plainly bad. The other files are narrow grids."""
_MANY_CONFIGS, _FEW_DRAWS = 64, 200
_FINETUNE_CONFIGS = 12
"""Of its 18, so that draws differ in their winner."""


def curve_files() -> dict[str, Path]:
    folder = measurements.data / "curves"
    files = {file.name.partition(".")[0]: file for file in sorted(folder.glob("*.csv*"))}
    if not files:
        print(f"There are no curve files in {folder}.")
    return files


def cell(outcome: Mapping[str, float]) -> str:
    return f"{outcome['cost']:.2f} / {outcome['top3_kept']:.3f} / {outcome['regret']:.3f}"


def _row(label: str, outcomes: Mapping[str, Mapping[str, float]]) -> list[str]:
    cost, regret = (fmean(one[name] for one in outcomes.values()) for name in ("cost", "regret"))
    return [label, *map(cell, outcomes.values()), f"{cost:.3f} / {regret:.3f}"]


def _print_policies(files: Mapping[str, Path], configs: int, draws: int) -> None:
    def outcomes(prune: str, can_pause: bool = True) -> dict[str, Any]:
        label = f"{configs}-{prune}-{can_pause}"
        return {
            name: measured(f"replay-{name}-{label}", replay, file, configs, draws, prune, 0, can_pause)
            for name, file in files.items()
        }

    subsets = {name: one["random"] | {"cost": one["cost"]} for name, one in outcomes("auto").items()}
    rows = [
        _row("`auto`", outcomes("auto")),
        _row("a random subset", subsets),
        _row("`auto`, `--no-pause`", outcomes("auto", can_pause=False)),
        *(_row(f"`{prune}`", outcomes(prune)) for prune in ("cautious", "moderate", "aggressive", "median")),
    ]
    print_table((f"{configs} runs", *(f"`{name}`" for name in files), "mean cost / regret"), rows)
    print()


def _doubts(file: Path) -> dict[str, float]:
    """How well `worth_finishing` points at the true winner, where `auto` has pruned it."""
    named = lost = found = 0
    with quiet_optuna():
        for runs in draw(*read_tasks(file, CONFIGS), DRAWS, 0):
            sweep = ReplayedSweep(runs, "auto", can_pause=True)
            doubts = worth_finishing(sweep.ended, sweep.ended.get(sweep.winner or ""), runs[0].objective)
            named += len(doubts)
            if sweep.pick > (best := sweep.ordered[0]):
                lost += 1
                found += any(sweep.runs[trial].final_cost == best for trial in doubts)
    return {"named": named / DRAWS, "lost": lost, "found": found}


def main() -> None:
    _print_policies({"minilm": ROOT / "examples" / "minilm_curves.csv"}, _FINETUNE_CONFIGS, DRAWS)
    if not (files := curve_files()):
        return
    _print_policies(files, CONFIGS, DRAWS)
    most = {name: max(map(len, read_curves(file).values())) for name, file in files.items()}
    if large := {name: file for name, file in files.items() if most[name] >= _MANY_CONFIGS}:
        _print_policies(large, _MANY_CONFIGS, _FEW_DRAWS)
    doubts = {name: measured(f"doubts-{name}", _doubts, file) for name, file in files.items()}
    print_table(
        ("file", "trials named, a draw", "draws that lost the true winner", "of those, it was named in"),
        ([f"`{name}`", f"{one['named']:.1f}", one["lost"], one["found"]] for name, one in doubts.items()),
    )
