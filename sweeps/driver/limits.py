"""What ends a run before its trials do: the budget, and a disk that is nearly full."""

import math
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import InputError, Problem
from ..file.settings import Settings

_CLOSING_SECONDS = 8
"""For ending the gangs and Ray, and the last writes."""


def grace_within_budget(settings: Settings) -> float:
    budget = settings.budget
    seconds = min(budget.time or math.inf, (budget.device_hours or math.inf) * 3600)
    return min(settings.limits.grace, seconds / 20)


class Budget:
    def __init__(self, settings: Settings, began: float, rank_seconds: float) -> None:
        budget, self._grace = settings.budget, grace_within_budget(settings) + 1
        self.deadline = began + budget.time if budget.time else math.inf
        self._closing = min(_CLOSING_SECONDS, (budget.time or math.inf) / 4)
        self._rank_seconds = (budget.device_hours or math.inf) * 3600 - rank_seconds

    def spend(self, rank_seconds: float) -> None:
        self._rank_seconds -= rank_seconds

    def seconds_left(self, busy_ranks: int) -> float:
        """Until trials must be told to stop."""
        by_clock = self.deadline - self._closing - time.monotonic()
        return min(by_clock, self._rank_seconds / max(1, busy_ranks)) - self._grace


def disk_shortage(folders: Iterable[Path], needed: float) -> InputError | None:
    for folder in folders:
        if (free := shutil.disk_usage(folder).free) < needed:
            return full_disk(
                folder, f"has {free / 1e6:,.0f} MB left, and the sweep needs {needed / 1e6:,.0f} MB"
            )
    return None


def full_disk(folder: Path, how: str = "is full") -> InputError:
    fix = "Free some space, or lower `checkpoint.keep` or `limits.free_disk`. Then run it again to go on."
    return InputError(Problem(f"stopped, since the disk of {folder} {how}", fix))
