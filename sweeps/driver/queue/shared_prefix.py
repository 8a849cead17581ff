"""Trials that differ only in length, under a schedule that starts alike, train that start once.

Whichever runs first is the parent. It saves at the last step that it has in common with each of the others,
and those children go on from a copy of that checkpoint.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from ..sweep_trial import SweepTrial


class SharedPrefix:
    """Groups the trials that share their start, and says who saves for whom: none for a dropped one."""

    def __init__(self, is_on: bool, is_dropped: Callable[[SweepTrial], object]) -> None:
        self._is_on, self._is_dropped = is_on, is_dropped
        self._groups: defaultdict[object, list[SweepTrial]] = defaultdict(list)

    def add(self, trial: SweepTrial) -> None:
        if self._is_on and (prefix := trial.prepared.prefix):
            group = self._groups[prefix.group, trial.planned.layout]
            group += [trial] * (trial not in group)

    def _sharers(self, trial: SweepTrial) -> Iterator[tuple[SweepTrial, int]]:
        """Each of the others that has not ended, with the last step that the two have in common."""
        if prefix := trial.prepared.prefix:
            for other in self._groups.get((prefix.group, trial.planned.layout), ()):
                is_over = other.status.is_final or (self._is_dropped(other) and not other.is_spared)
                if other is not trial and other.prepared.prefix and not is_over:
                    yield other, int(min(prefix.shared, other.prepared.prefix.shared))

    def save_at(self, parent: SweepTrial) -> tuple[int, ...]:
        """The steps at which a trial is to save, for the others that branch off there."""
        return tuple(sorted({last for other, last in self._sharers(parent) if other.saved_step < last}))

    def must_wait(self, trial: SweepTrial) -> bool:
        """Whether another is running that will hand it a later checkpoint."""
        return any(
            other.has_gang and max(other.saved_step, trial.saved_step) < last
            for other, last in self._sharers(trial)
        )

    def children(self, parent: SweepTrial, step: int) -> list[SweepTrial]:
        """The trials that can go on from the parent's checkpoint at this step."""
        return [
            other
            for other, last in self._sharers(parent)
            if not other.has_gang and other.saved_step < step <= last
        ]
