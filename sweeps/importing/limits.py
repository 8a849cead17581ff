"""Refuses a script that is too large to import, as soon as the first turns of its loops show that."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..file.settings import MAX_TRIALS
from .shell import Shell

_MAX_STEPS = 20 * MAX_TRIALS
_TURNS_SEEN = 3
_SMALL_TURN = 10
"""A loop whose turns have fewer steps is not worth counting beforehand."""


@dataclass
class Effort:
    steps: int = 0
    """The statements that are run."""
    points: int = 0
    """The turns of loops in which a job is started."""

    def check(self, shell: Shell) -> None:
        if self.points > MAX_TRIALS:
            cause = f"the script's loops start more than {MAX_TRIALS:,} jobs"
            raise shell.refusal(cause, "Import it with fewer values, and then search a range in their place.")
        if self.steps > _MAX_STEPS:
            fix = "Import one with fewer turns of its loops."
            raise shell.refusal("the script does not come to an end", fix)


class Forecast:
    """Of one loop: if its first turns are alike, so are all. `count` gives the turns that are sure."""

    def __init__(self, shell: Shell, effort: Effort, count: Callable[[], int]) -> None:
        self._shell, self._line, self._effort, self._count = shell, shell.line, effort, count
        self._seen: list[tuple[int, int]] = []

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        effort = self._effort
        before = effort.steps, effort.points
        yield
        self._seen.append((effort.steps - before[0], effort.points - before[1]))
        if len(self._seen) == _TURNS_SEEN and len({*self._seen}) == 1:
            steps, points = self._seen[0]
            turns = self._count() if steps >= _SMALL_TURN else 0
            self._shell.line = self._line
            Effort(turns * steps, turns * points).check(self._shell)
