"""How many trials may run at once: as many as the user allows, or fewer if Ray's memory monitor ends some.

The monitor ends any gang of a node that is short of memory, not the one that took the memory. So a trial is
blamed only if it ran alone, and until then fewer run at once.
"""

import math
from collections.abc import Iterable


class HostMemory:
    def __init__(self, allowed: int | None) -> None:
        self.limit = self._allowed = allowed or math.inf
        self._most_at_once: dict[str, int] = {}
        """By trial, during its latest attempt."""
        self._ended: set[str] = set()

    def note_start(self, trial_id: str, others: Iterable[str]) -> None:
        running, self._most_at_once[trial_id] = [trial_id, *others], 0
        for one in running:
            self._most_at_once[one] = max(self._most_at_once[one], len(running))

    def is_to_blame(self, trial_id: str) -> bool:
        """For a trial that the monitor has ended. Once one is to blame, the others may run as before."""
        at_once = self._most_at_once[trial_id]
        if at_once == 1:
            self.limit = self._allowed
            return True
        self.limit = min(self.limit, at_once // 2 if trial_id in self._ended else at_once - 1)
        self._ended.add(trial_id)
        return False
