"""What the scheduler needs of something that has trials for gangs: a sweep, or a probe of a few steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..core.hardware import Shape
from ..core.messages import Answer, Assignment, Event
from ..core.state import TrialState


@dataclass(frozen=True)
class Reservation:
    """A trial that is to run on the next gang of some shape."""

    id: str
    point: dict[str, Any]


class TrialSource(Protocol):
    """Something that has trials for gangs.

    A trial is reserved, started, and handled until its `Ended` event. If it is not final, that repeats.
    """

    @property
    def is_done(self) -> bool: ...

    def demand(self) -> Mapping[Shape, int]:
        """How many trials wait to be reserved, by the shape of gang that they need."""

    def reserve(self, shape: Shape) -> Reservation | None:
        """Chooses the next trial for a free gang, by all the results that are in."""

    def start(self, trial_id: str, gang: int) -> Assignment | None:
        """What its gang, which has this number, is to run. None if the trial is no longer wanted."""

    def handle(self, trial_id: str, events: Sequence[Event]) -> Answer | None:
        """Takes in a running trial's events, and returns the order for its gang, if there is one."""

    def state_of(self, trial_id: str) -> TrialState: ...

    def take_ended(self) -> list[str]:
        """The trials that have reached a final state since the last call, also while they were paused."""

    def tick(self, held: Mapping[Shape, int]) -> None:
        """Does the periodic work. `held` counts the gangs that run its trials, or are starting for them."""
