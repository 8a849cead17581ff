"""What one more two-rank trial of a function costs, in new processes and on reused ones."""

from .measurements import measured
from .trivial import run_trivial

_WAYS = {
    (): "a function that imports nothing",
    ("torch",): "its module imports torch and transformers",
    ("torch", "reuse"): "the same with `reuse_ranks`",
}


def main() -> None:
    for ways, label in _WAYS.items():
        few, many = (
            measured("-".join(["two-rank", *ways, str(count)]), run_trivial, count, 2, *ways)["seconds"]
            for count in (20, 320)
        )
        print(
            f"{label}: {few:.1f} s for 20 trials, {many:.1f} s for 320, {(many - few) / 300:.3f} s a trial."
        )
