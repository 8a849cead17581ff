"""What one more two-rank trial of a function costs, in new processes and on reused ones."""

from .measurements import measured
from .trivial import run_trivial

_WAYS = {
    "plain": "a function that imports nothing",
    "torch": "its module imports torch and transformers",
    "reused": "the same with `reuse_ranks`",
}


def main() -> None:
    for way, label in _WAYS.items():
        few, many = (measured(f"{way}-{count}", run_trivial, count, 2, way)["seconds"] for count in (20, 320))
        print(
            f"{label}: 20 trials take {few:.1f} s and 320 {many:.1f} s, {(many - few) / 300:.3f} s a trial."
        )
