"""What a gang's coordinator and its ranks tell each other, and how the gang fails."""

from dataclasses import dataclass

from ..core.faults import Fault
from ..core.messages import Assignment, Entry
from ..core.scoring.curve import Report


@dataclass(frozen=True)
class Start:
    """From a coordinator to a rank."""

    entry: Entry
    device: str
    assignment: Assignment
    rendezvous: str
    """Names this trial's meeting of the ranks. On one node, it is the stem of the files that they use."""
    stays_warm: bool
    """Whether the trial runs in the rank's own process, and not in a new one."""


@dataclass(frozen=True)
class Reported:
    """From a rank to its coordinator, which answers with a Reply."""

    report: Report
    can_save: bool


@dataclass(frozen=True)
class Reply:
    save_to: str | None = None
    """Save there, send Saved, and wait for the next reply."""
    stop: bool = False


@dataclass(eq=False)
class GangFailure(Exception):
    """The gang cannot go on with its trial. The end of the log of `rank` says more."""

    cause: str
    rank: int | None = None
    is_retryable: bool = True
    fault: Fault | None = None
    exception: str | None = None
