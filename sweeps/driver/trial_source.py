"""What the scheduler needs of something that has trials for gangs: a sweep, or a probe."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from ..core.hardware import Shape
from ..core.messages import Assignment, Event, Order
from ..gangs.config import GangConfig
from ..planning.plan import Plan


class TrialSource(Protocol):
    plan: Plan
    gang_config: GangConfig

    @property
    def is_done(self) -> bool: ...

    def demand(self) -> Mapping[Shape, int]:
        """How many trials could start now."""

    def expects(self, shape: Shape) -> bool:
        """Whether a gang that has nothing to do may yet get a trial."""

    def claim(self, shape: Shape, gang: int) -> Assignment | None:
        """The next trial for a free gang."""

    def handle(self, trial_id: str, events: Sequence[Event]) -> Order | None:
        """Takes in a running trial's events, and returns the order for its gang, if there is one."""

    def tick(self, held: Mapping[Shape, int]) -> None:
        """Called often, with the gangs that it has."""
