"""When a search has found enough: `search.target` and `search.patience`.

The answer depends only on the trials as they stand, so it is the same after a restart, and an edit or a late
gain takes it back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from ...core.errors import counted
from ...core.scoring.objective import Objective
from ...core.scoring.ranking import can_win, further_costs, pareto_front, setting_of, tied, winner
from ...own.search_spaces import show
from ..sweep_trial import SweepTrial


@dataclass(frozen=True)
class Stop:
    """The decision that no further trial is to start."""

    reason: str
    holds_paused: bool
    """The winner is good enough, so the paused trials stay so. Otherwise one may yet bring a gain."""


@dataclass(frozen=True)
class StoppingRule:
    """Ends a search at its target, or when its patience has run out."""

    objective: Objective
    target: float | None
    patience: int | None

    def check(self, trials: Sequence[SweepTrial], order: Mapping[str, int]) -> Stop | None:
        """Why the search has ended, if it has. `order` numbers the trials as they began."""
        if not (best := winner(trials, self.objective)):
            return None
        if self._reaches_target([one for one in trials if setting_of(one) == setting_of(best)]):
            why, key = f"{self.objective.metric} has reached {show(self.target)}", "target"
        elif self.patience and self._without_gain(trials, best, order) >= self.patience:
            why, key = f"{counted(self.patience, 'trial')} brought no gain", "patience"
        else:
            return None
        return Stop(f"The search has ended, since {why}. To go on, change search.{key}.", key == "target")

    @property
    def is_set(self) -> bool:
        return self.target is not None or self.patience is not None

    def _reaches_target(self, replicates: list[SweepTrial]) -> bool:
        """By their mean, so that one lucky seed does not."""
        if self.target is None or not all(can_win(one, self.objective) for one in replicates):
            return False
        return self.objective.cost(fmean(one.score or 0 for one in replicates)) <= self.objective.cost(
            self.target
        )

    def _without_gain(self, trials: Sequence[SweepTrial], best: SweepTrial, order: Mapping[str, int]) -> int:
        """A gain is a better score, or a new place on the Pareto front. To equal an earlier trial is none."""
        first_at: dict[object, int] = {}
        for one in pareto_front(trials, self.objective) or (best, *tied(trials, self.objective)):
            place = (one.score, further_costs(one.metrics, self.objective))
            first_at[place] = min(order[one.id], first_at.get(place, order[one.id]))
        last_gain = max(first_at.values())
        return sum(one.status.is_final and order[one.id] > last_gain for one in trials)
