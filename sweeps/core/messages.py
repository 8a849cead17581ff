"""What the driver, a gang's coordinator and its ranks tell each other."""

import enum
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .curve import Curve, Report
from .faults import Fault

if TYPE_CHECKING:
    from ..scripts.job import Job
    from ..store.checkpoints import Store


@dataclass(frozen=True)
class Entry:
    """How a rank loads the trainable: as a built-in `task`, from a `file` or a `module`, or `pickled`."""

    task: str | None = None
    file: str | None = None
    module: str | None = None
    function: str = ""
    pickled: bytes | None = None
    path: tuple[str, ...] = ()
    """Goes in front of `sys.path`."""
    job: "Job | None" = None
    """In place of all that, the commands to run."""


@dataclass(frozen=True, repr=False)
class GangConfig:
    """What all gangs of a sweep share. It may hold secrets, so it has no repr for Tune to log."""

    entry: Entry
    device: str
    cwd: str
    env: dict[str, str | None]
    """Changes to the environment that the coordinator inherited. None removes a variable."""
    silence: float
    grace: float
    checkpoint_every: float
    keeps_final: bool
    waits_at_rungs: bool
    store: "Store"
    is_folder_shared: bool = True
    """If not, each node works in a folder of its own, and its files travel through the store."""
    code: dict[str, bytes] = field(default_factory=dict)
    """The user's files by absolute path, for nodes that do not have them."""
    forkserver: str | None = None
    """The socket of the process that ranks are forked from."""


@dataclass(frozen=True)
class Assignment:
    """One trial for one gang."""

    id: str
    params: dict[str, Any]
    layout: dict[str, int]
    dir: str
    inputs: dict[str, Any]
    curve: Curve
    """The reports up to the checkpoint that the trial continues from; empty when it starts anew."""
    restore: str | None = None
    """A command's own checkpoint. A function's is found by the curve's step."""
    save_at: tuple[int, ...] = ()
    """Steps at which other trials branch off."""


class Order(enum.Enum):
    """From the driver to a coordinator."""

    CONTINUE = enum.auto()
    STOP = enum.auto()
    PAUSE = enum.auto()
    """Save, then stop. These three answer AtRung; the other two may come at any time."""
    SUSPEND = enum.auto()
    """Save if that is possible within the grace, then stop."""
    CANCEL = enum.auto()


@dataclass(frozen=True)
class Placed:
    """The trial has its ranks."""

    pids: list[int]
    port: int
    devices: str
    is_warm: bool


@dataclass(frozen=True)
class AtRung:
    """The coordinator waits for an order."""

    can_save: bool


@dataclass(frozen=True)
class Saved:
    """Every rank has written its part of a checkpoint."""

    step: int
    bytes: int = field(default=0, compare=False)
    seconds: float = field(default=0.0, compare=False)


@dataclass(frozen=True)
class Ended:
    """The function is over: it returned, or was `stopped`, or failed with `error`."""

    stopped: bool = False
    error: str | None = None
    is_retryable: bool = True
    fault: Fault | None = None


Event = Placed | Report | AtRung | Saved | Ended
"""From a coordinator to the driver."""


@dataclass(frozen=True)
class Start:
    """From a coordinator to a rank."""

    entry: Entry
    device: str
    assignment: Assignment
    rendezvous: str
    """Names this trial's meeting of the ranks. On one node, it is the stem of the files that they use."""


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


class GangFailure(Exception):
    """The gang cannot go on with its trial. The end of the log of `rank` says more."""

    def __init__(
        self, cause: str, rank: int | None = None, is_retryable: bool = True, fault: Fault | None = None
    ) -> None:
        super().__init__(cause, rank, is_retryable, fault)
        self.cause, self.rank, self.is_retryable, self.fault = cause, rank, is_retryable, fault
