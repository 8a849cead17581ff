"""Whether a trial costs more in a large sweep."""

from .measurements import measured, print_table
from .trivial import run_trivial


def main() -> None:
    runs = {count: measured(f"trivial-{count}", run_trivial, count, 1) for count in (1000, 10_000)}
    rows = (
        [n, f"{run['seconds']:.0f}", f"{run['seconds'] / n:.3f}", f"{run['driver_mb']:.0f}"]
        for n, run in runs.items()
    )
    print_table(("trials", "seconds", "seconds a trial", "the driver's peak MB"), rows)
