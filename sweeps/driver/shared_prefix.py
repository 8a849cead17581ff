"""Trials that differ only in length, under a schedule that starts alike. They train that start once.

Whichever runs first saves where each of the others parts from it, and they inherit that checkpoint.
"""

from collections import defaultdict
from collections.abc import Iterator

from ..core.state import TrialState
from .registry import SweepTrial


class SharedPrefix:
    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        self._families: defaultdict[object, list[SweepTrial]] = defaultdict(list)

    def add(self, member: SweepTrial) -> None:
        if self._is_on and (prefix := member.prepared.prefix):
            self._families[prefix.family, member.trial.layout].append(member)

    def _kin(self, member: SweepTrial) -> Iterator[tuple[SweepTrial, int]]:
        """Each of the others that has not ended, with the last step that the two have in common."""
        if prefix := member.prepared.prefix:
            for other in self._families.get((prefix.family, member.trial.layout), ()):
                if other is not member and other.prepared.prefix and not other.status.is_final:
                    yield other, int(min(prefix.shared, other.prepared.prefix.shared))

    def save_at(self, member: SweepTrial) -> tuple[int, ...]:
        return tuple(sorted({last for other, last in self._kin(member) if other.saved_step < last}))

    def must_wait(self, member: SweepTrial) -> bool:
        """Whether another is running that will hand it a later checkpoint."""
        return any(
            other.status.state is TrialState.RUNNING and max(other.saved_step, member.saved_step) < last
            for other, last in self._kin(member)
        )

    def heirs(self, member: SweepTrial, step: int) -> list[SweepTrial]:
        return [
            other
            for other, last in self._kin(member)
            if other.status.state is not TrialState.RUNNING and other.saved_step < step <= last
        ]
