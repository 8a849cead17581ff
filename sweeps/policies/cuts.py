"""The cuts of the fixed `prune` levels. A cut is a rung past which only a quota of the trials goes on."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Cut:
    rung: int
    factor: float
    power: float

    def quota(self, trials: int) -> int:
        """Grows more slowly than the sweep: the more trials there are, the more of them are near the best."""
        return max(2, round(self.factor * trials**self.power))


CUTS: dict[str, tuple[Cut, ...]] = {
    "cautious": (Cut(20, 1.0, 0.8), Cut(50, 1.0, 0.55)),
    "moderate": (Cut(5, 1.2, 0.7), Cut(10, 1.0, 0.6), Cut(20, 1.0, 0.47), Cut(40, 0.5, 0.5)),
    "aggressive": (Cut(5, 1.0, 0.6), Cut(10, 0.9, 0.45), Cut(30, 0.6, 0.35)),
}


def planned_share(cuts: Sequence[Cut], trials: int) -> float:
    """Of the whole grid's cost, if all trials cost the same."""
    running, start, total = trials, 0, 0.0
    for cut in cuts:
        total += running * (cut.rung - start)
        running, start = min(running, cut.quota(trials)), cut.rung
    return (total + running * (100 - start)) / 100 / trials
