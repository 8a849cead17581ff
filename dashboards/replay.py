"""The outcome of `sweep replay`, for a terminal."""

from typing import Any

from .terminal import console, table


def print_replay(outcome: dict[str, Any], draws: int) -> None:
    picks = table("the pick of", "is the best", "is among the best three", "regret")
    for name, one in (("the policy", outcome), ("a random subset, run in full", outcome["random"])):
        picks.add_row(name, f"{one['winner_kept']:.1%}", f"{one['top3_kept']:.1%}", f"{one['regret']:.3f}")
    out, cost = console(), f"{outcome['cost']:.1%}"
    out.print(f"Over {draws} draws of {outcome['configs']} runs, the cost was {cost} of the whole.\n")
    out.print(picks)
    out.print("\nThe subset costs the same. A regret of 0 is the best run's score, and 1 the median run's.")
