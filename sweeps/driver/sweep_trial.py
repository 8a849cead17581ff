"""A trial of the sweep as the driver holds it: what was planned, and what the journal has of it."""

from dataclasses import dataclass, field
from typing import Any

from ..core.state import Status, TrialState
from ..core.task import Prepared
from ..own.search_spaces import Layout
from ..planning.points import PlannedTrial
from ..store.journal import StoredTrial
from ..store.trial_folder import TrialFolder


@dataclass(frozen=True)
class LayoutChoice:
    """The layout that a trial runs in, and the parameters that were changed to make it fit there."""

    layout: Layout
    overrides: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class SweepTrial:
    """One trial in the driver, with its plan, its folder and its stored status."""

    planned: PlannedTrial
    prepared: Prepared
    folder: TrialFolder
    stored: StoredTrial | None
    """Set once it has been started, in this run or an earlier one."""
    choice: LayoutChoice
    position: int
    """In the sweep's list of trials, which breaks ties."""
    is_reserved: bool = False
    """It is the next on some gang, which is not ready yet."""
    is_wanted: bool = False
    """It is a start, or the sampler has drawn it. So it runs even if the search ends before it begins."""
    is_added: bool = False
    """It was asked for with `sweep add`."""

    @property
    def id(self) -> str:
        return self.planned.id

    @property
    def point(self) -> dict[str, Any]:
        return self.planned.point

    @property
    def status(self) -> Status:
        return self.stored.status if self.stored else Status()

    @property
    def state(self) -> TrialState:
        return self.status.state

    @property
    def score(self) -> float | None:
        return self.status.score

    @property
    def sample_rows(self) -> int:
        return self.status.score_rows

    @property
    def progress(self) -> float:
        return self.status.progress

    @property
    def metrics(self) -> dict[str, float]:
        return self.status.metrics

    @property
    def sweep(self) -> str:
        """The name that ranks it among other sweeps. A driver has only one, so it is empty."""
        return ""

    @property
    def is_spared(self) -> bool:
        """Whether it is never pruned."""
        return self.is_added or self.status.is_spared

    @property
    def has_gang(self) -> bool:
        return self.is_reserved or self.state is TrialState.RUNNING

    @property
    def ranks(self) -> int:
        return self.choice.layout.ranks

    @property
    def saved_step(self) -> int:
        return self.status.checkpoint.step if self.status.checkpoint else 0

    def listing(self) -> dict[str, Any]:
        """The trial as the manifest lists it."""
        return self.planned.listing(self.choice.layout)
