"""What one more two-rank trial costs on a warm gang."""

from .measurements import measured
from .trivial import run_trivial


def main() -> None:
    few, many = (measured(f"two-rank-{count}", run_trivial, count, 2)["seconds"] for count in (20, 320))
    print(f"20 trials take {few:.1f} s and 320 take {many:.1f} s: {(many - few) / 300:.3f} s a trial.")
