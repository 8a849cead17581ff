"""When a search has found enough: `search.target` and `search.patience`.

The answer depends only on the trials as they stand, so it is the same after a restart, and an edit or a late
gain takes it back.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...core.errors import counted
from ...core.scoring.objective import Objective
from ...core.scoring.ranking import Setting, best_setting, pareto_front, ranked_settings, tied
from ...file.settings import Search
from ...own.search_spaces import show
from ..sweep_trial import SweepTrial


@dataclass(frozen=True)
class Stop:
    """The decision that no further trial is to start."""

    reason: str
    holds_paused: bool
    """The winner is good enough, so the paused trials stay so. Otherwise one may yet bring a gain."""


def has_stopping_rule(search: Search) -> bool:
    return search.target is not None or search.patience is not None


def stop_of(
    search: Search, objective: Objective, trials: Sequence[SweepTrial], order: Mapping[str, int]
) -> Stop | None:
    """Why the search has ended, if it has. `order` numbers the trials as they began."""
    if not (best := best_setting(trials, objective)):
        return None
    if not all(one.status.is_final for one in best.trials):  # one lucky seed must not end it
        return None
    if search.target is not None and best.share == 1 and best.costs[0] <= objective.cost(search.target):
        why, key = f"{objective.metric} has reached {show(search.target)}", "target"
    elif search.patience and _without_gain(objective, trials, best, order) >= search.patience:
        why, key = f"{counted(search.patience, 'trial')} brought no gain", "patience"
    else:
        return None
    return Stop(f"The search has ended, since {why}. To go on, change search.{key}.", key == "target")


def _without_gain(
    objective: Objective, trials: Sequence[SweepTrial], best: Setting[SweepTrial], order: Mapping[str, int]
) -> int:
    """A gain is a better score, or a new place on the Pareto front. To equal an earlier setting is none."""
    first_at: dict[object, int] = {}
    for setting in pareto_front(trials, objective) or (best, *tied(ranked_settings(trials, objective))):
        began = max(order[one.id] for one in setting.completed)
        first_at[setting.costs] = min(began, first_at.get(setting.costs, began))
    last_gain = max(first_at.values())
    return sum(one.status.is_final and order[one.id] > last_gain for one in trials)
