"""The `cpu` profile on all of AFQMC: under the default pruning, and then with its pruned trials finished."""

import tempfile
from pathlib import Path
from typing import Any

from .contestants import run_in
from .measurements import afqmc, measured, print_table
from .race import AUTO


def _pruned_then_full() -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        return [
            run_in(Path(scratch), 0, [AUTO, afqmc(), f"prune={name}"], "cpu") for name in ("auto", "none")
        ]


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
