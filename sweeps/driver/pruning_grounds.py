"""Which pruned trials must be judged again, when only `objective.require` or `objective.also` was edited."""

from collections.abc import Iterable

from ..core.scoring.objective import Objective
from ..core.scoring.requirements import is_feasible
from ..core.state import Status, TrialState


class PruningGrounds:
    """`statuses` are those of all the sweep's trials, with their metrics as of `now`."""

    def __init__(self, statuses: Iterable[Status], now: Objective) -> None:
        self._now = now
        self._leaders: dict[int | None, tuple[float, Status]] = {}
        """The lowest cost and its trial at each rung, and under None at the end."""
        for status in statuses:
            scores: dict[int | None, float] = {}
            if status.state is TrialState.COMPLETED:
                scores[None] = status.score or 0
            elif not status.pruned:
                continue
            for rung, value in (*scores.items(), *status.rungs.items()):
                if rung not in self._leaders or now.cost(value) < self._leaders[rung][0]:
                    self._leaders[rung] = now.cost(value), status

    def may_be_lost(self, status: Status, then: Objective) -> bool:
        """For a trial that was pruned under `then`.

        Under requirements alone, it stays out if the best trial, and the best at its rung, meet them.
        """
        assert status.pruned
        now = self._now
        if {*now.require} <= {*then.require} and {*now.also} <= {*then.also}:
            return False
        return bool(now.also) or not all(map(self._is_led_by_feasible, (None, status.pruned.rung)))

    def _is_led_by_feasible(self, rung: int | None) -> bool:
        _, leader = self._leaders.get(rung, (0, None))
        return bool(leader and not leader.pruned and is_feasible(self._now, leader.metrics))
