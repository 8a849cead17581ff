"""What the driver, a gang's leader and its ranks tell each other."""

import enum
from dataclasses import dataclass
from typing import Any

from ..curve import Curve, Report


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


@dataclass(frozen=True, repr=False)
class Charter:
    """What all gangs of a sweep share. It may hold secrets, so it has no repr for Tune to log."""

    entry: Entry
    device: str
    cwd: str
    env: dict[str, str | None]
    """Changes to the environment that the leader inherited. None removes a variable."""
    silence: float
    grace: float
    checkpoint_every: float
    keeps_final: bool
    waits_at_rungs: bool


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


class Order(enum.Enum):
    """From the driver to a leader."""

    CONTINUE = enum.auto()
    STOP = enum.auto()
    SUSPEND = enum.auto()
    """Save if that is possible, then stop."""


@dataclass(frozen=True)
class Placed:
    """The trial has its ranks."""

    pids: list[int]
    port: int
    devices: str
    is_warm: bool


@dataclass(frozen=True)
class AtRung:
    """The ranks wait for an order."""


@dataclass(frozen=True)
class Saved:
    """Every rank has written its part of a checkpoint."""

    step: int


@dataclass(frozen=True)
class Ended:
    """The function is over: it returned, or was `stopped`, or failed with `error`."""

    stopped: bool = False
    error: str | None = None
    is_retryable: bool = True


Event = Placed | Report | AtRung | Saved | Ended
"""From a leader to the driver."""


@dataclass(frozen=True)
class Start:
    """From a leader to a rank."""

    entry: Entry
    device: str
    assignment: Assignment
    rendezvous: str
    """The stem of the files through which this trial's ranks find each other."""


@dataclass(frozen=True)
class Reported:
    """From a rank to its leader, which answers with a Reply."""

    report: Report
    can_save: bool


@dataclass(frozen=True)
class Reply:
    save_to: str | None = None
    """Save there, send Saved, and wait for the next reply."""
    stop: bool = False
