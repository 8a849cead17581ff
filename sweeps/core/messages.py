"""What the driver and a gang tell each other. A gang's end of that is its coordinator."""

import contextlib
import enum
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from .evaluations import EvaluationPlan, Timing
from .faults import Fault
from .scoring.curve import Curve, Report
from .scoring.lessons import Lesson
from .scoring.objective import Objective
from .state import Checkpoint


@dataclass(frozen=True)
class Returned:
    """The numbers in what a function has returned. All else, such as a model, stays in the rank."""

    named: dict[str, float] = field(default_factory=dict)
    unnamed: tuple[float, ...] = ()
    """Whole numbers are still ints."""

    @classmethod
    def of(cls, value: object) -> "Returned":
        if isinstance(value, Mapping):
            return cls(
                {str(name): float(n) for name, item in value.items() if (n := _number(item)) is not None}
            )
        numbers = [_number(item) for item in (value if isinstance(value, list | tuple) else [value])]
        return cls() if None in numbers else cls(unnamed=tuple(n for n in numbers if n is not None))

    def metrics(self, objective: Objective, reported: Collection[str]) -> dict[str, float]:
        """Those numbers as metrics. Unnamed ones are the objectives in their order.

        A whole number may be an exit code, so it counts only where nothing was `reported`.
        """
        names = [one.metric for one in (objective, *objective.also)]
        is_score = not reported or any(isinstance(one, float) for one in self.unnamed)
        if len(self.unnamed) == len(names) and is_score:
            return dict(zip(names, map(float, self.unnamed), strict=True))
        return self.named


def _number(value: Any) -> float | None:
    """Also of a tensor or an array that has one element."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
        plain = value.item() if hasattr(value, "item") else value
        if isinstance(plain, int | float) and not isinstance(plain, bool):
            return plain if math.isfinite(plain) else float(plain)
    return None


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
    argv: tuple[str, ...] = ()
    """Becomes `sys.argv`, for the modules that a pickled function imports."""
    reports_once_a_step: bool = False
    """Whether it is known to give all metrics of a step in one report."""


@dataclass(frozen=True)
class Assignment:
    """All that a gang needs to run one attempt of a trial."""

    id: str
    params: dict[str, Any]
    layout: dict[str, int]
    dir: str
    inputs: dict[str, Any]
    curve: Curve
    """The reports up to the checkpoint that the trial continues from; empty when it starts anew."""
    restore: str | None = None
    """A script's own checkpoint. One in the store is found by the curve's step."""
    save_at: tuple[int, ...] = ()
    """Steps at which other trials branch off."""
    hook_may_save: bool = True
    """False once checkpoints that a hook wrote have proved unusable."""
    evaluations: EvaluationPlan | None = field(default_factory=EvaluationPlan)
    """None if the trial is to ask for them, with a `Timing`."""
    checkpoint: Checkpoint | None = None
    """The record of the one in the store, which its files are checked against."""
    hook_may_evaluate: bool = True
    """False once an evaluation that a hook added has left a trace in its script."""
    may_prune: bool = True
    lessons: tuple[Lesson, ...] = ()
    """What other trials have shown of the script's log."""


class Order(enum.Enum):
    """What the driver tells a coordinator to do with its trial."""

    CONTINUE = enum.auto()
    STOP = enum.auto()
    PAUSE = enum.auto()
    """Save, then stop. These three answer AtRung; the other two may come at any time."""
    SUSPEND = enum.auto()
    """Save if that is possible within the grace, then stop."""
    CANCEL = enum.auto()


@dataclass(frozen=True)
class Placed:
    """The event that a trial has its ranks."""

    pids: list[int]
    port: int
    devices: str
    is_warm: bool


@dataclass(frozen=True)
class AtRung:
    """The event that a trial has reached a rung, where its coordinator waits for an order."""

    can_save: bool


@dataclass(frozen=True)
class Noted:
    """Something that the user is to be told, once in a run."""

    text: str


@dataclass(frozen=True)
class TrainsAgain:
    """The event that a script has begun a second training, so its first says little of its score."""


@dataclass(frozen=True)
class Saved:
    """The event that every rank has written its part of a checkpoint."""

    step: int
    bytes: int = field(default=0, compare=False)
    seconds: float = field(default=0.0, compare=False)
    checksums: str = field(default="", compare=False)


@dataclass(frozen=True)
class Ended:
    """The event that an attempt is over: it returned, or was `stopped`, or failed with `error`."""

    stopped: bool = False
    error: str | None = None
    is_retryable: bool = True
    fault: Fault | None = None
    exception: str | None = None
    """The type and the first line of what the function raised, if it did."""
    unusable_checkpoint: str | None = None
    """Why it could not go on from the checkpoint that it was given."""
    damaged_checkpoint: str | None = None
    """What is wrong with the files of that checkpoint. Nothing was started."""
    was_signalled: bool = False
    """A script exited with status 0, but only after a signal that asks it to end."""
    has_evaluation_left_trace: bool = False
    """An evaluation that a hook added has changed the script, so the attempt was ended."""
    needs_new_ranks: bool = field(default=False, compare=False)
    """The function has left something in a rank that cannot be undone."""
    returned: Returned = field(default_factory=Returned, compare=False)
    """From one rank to its coordinator, which passes it on as a report."""


Event = Placed | Report | Timing | AtRung | Noted | TrainsAgain | Saved | Ended
"""From a coordinator to the driver."""
Answer = Order | EvaluationPlan
"""From the driver to a coordinator, which waits for a plan after a `Timing`."""
