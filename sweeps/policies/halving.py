"""The rule for trials that cannot pause: at a few rungs, stop one that is in the worse half so far."""

import bisect
import math
from collections.abc import Mapping

from .pausing import Beaten

_RUNGS = {"cautious": (40, 70), "moderate": (20, 40, 60), "aggressive": (10, 20, 30, 50)}
_MIN_TRIALS = 3


class Halving:
    """Running and pruned trials count too, and a tie goes on.

    Optuna's own pruners wait for a completed trial, which prunes nothing when all trials run at once.
    """

    def __init__(self, level: str) -> None:
        self._costs_at_rung: dict[int, list[float]] = {rung: [] for rung in _RUNGS[level]}
        self._seen: set[tuple[int, int]] = set()

    def judge(self, trial: int, costs: Mapping[int, float]) -> Beaten | None:
        """Takes a trial's costs by rung, where lower is better, and judges those that it had not seen."""
        verdict = None
        for rung, at_rung in self._costs_at_rung.items():
            if rung in costs and (trial, rung) not in self._seen:
                self._seen.add((trial, rung))
                bisect.insort(at_rung, costs[rung])
                threshold = at_rung[math.ceil(len(at_rung) / 2) - 1]
                if len(at_rung) >= _MIN_TRIALS and costs[rung] > threshold:
                    verdict = Beaten(rung, costs[rung], threshold)
        return verdict
