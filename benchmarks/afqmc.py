"""The `cpu` profile on all of AFQMC."""

from .contestants import run_ours
from .measurements import afqmc, measured, print_table
from .race import AUTO


def main() -> None:
    run = measured("afqmc", run_ours, 0, [AUTO, afqmc()], profile="cpu")
    print(f"{run['seconds'] / 60:.1f} minutes, and {run['gang_starts']} gang starts.\n")
    rows = (
        [name, f"{score:.4f}", f"{accuracy:.1%}", outcome] for name, outcome, score, accuracy in run["trials"]
    )
    print_table(("setting", "best dev AUC", "accuracy", "state"), rows)
