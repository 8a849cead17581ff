"""What a log format is, and the ways of writing numbers that formats share."""

import math
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from ....core.scoring.lessons import Lesson
from ..names import metric_name, split_of

_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?!,\d)"
INTEGER = rf"(?:{_GROUPED}|\d+(?!,\d))(?!\d)"
NUMBER = rf"[-+]?(?:(?:{INTEGER}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))(?!\w|[.:]\d)"
"""Commas may separate thousands. Digits with any other comma in them, such as `0,5`, are no number."""
_STEP_OF_TOTAL = re.compile(r"""["'](?:global_)?step(?:/max_steps)?["']: ["'](\d+)/(\d+)["']""")
_PAIR = re.compile(
    rf"(?<![\w/@.])([A-Za-z][\w/@.]{{0,80}}(?: [A-Za-z]\w{{0,30}})?)"
    rf"(?: \([^()]{{0,40}}\))? *[:=] *({NUMBER})( ?%)?"
)


@dataclass
class Reading:
    """What one line says."""

    metrics: dict[str, float] = field(default_factory=dict)
    step: int | None = None
    total: int | None = None
    skipped: int = 0
    """How many steps gave no loss because the optimiser skipped them."""
    has_lost_loss: bool = False
    """The format's own sign of a loss that is not finite."""
    epoch: float | None = None
    """Given where `step` and `total` may be those of this epoch alone, or where it has to serve as step."""
    epochs: float | None = None
    qualified: set[str] = field(default_factory=set)
    """The metrics whose split is a word of its own, as in `val f1`. One of them may go by `f1` too."""
    is_of_a_batch: bool = False
    """It is of a training batch within an epoch."""
    is_partial: bool = False
    """It is from the middle of an evaluation, so only its names count."""
    fold: float | None = None
    lessons: list[Lesson] = field(default_factory=list)
    """What it has shown of the lines before it."""
    of_test_set: set[str] = field(default_factory=set)
    """At the log's end: the names without a split that have gone to metrics of the test set."""

    @classmethod
    def of(cls, metrics: dict[str, float], total: int | None = None) -> "Reading":
        """A reading whose step is taken out of `metrics`."""
        return cls(metrics, whole(metrics.pop("step", None)), total)

    def total_after(self, known: int | None) -> int | None:
        """The run's last step, given the one `known` so far. One that a step has passed was none."""
        was_misread = any(not lesson.metric for lesson in self.lessons)
        return self.total or (known if (self.step or 0) <= (known or 0) and not was_misread else None)

    def with_step_in(self, text: str) -> "Reading":
        """Takes the step and the total from an entry such as ms-swift's `"global_step/max_steps": "5/20"`."""
        if match := _STEP_OF_TOTAL.search(text):
            self.step, self.total = int(match[1]), int(match[2]) or None
        return self


class Format(ABC):
    """Reads one file, a line at a time."""

    name: str
    mark: str
    """A pattern that every line of interest has. It only spares the others a closer look."""

    @abstractmethod
    def read(self, line: str) -> list[Reading]: ...

    def close(self) -> list[Reading]:
        """The readings that were being held back, once the log has ended."""
        return []


class NewValidation:
    """Drops repeated metrics, for a format whose lines repeat the last validation's until the next one."""

    def __init__(self) -> None:
        self._last = ""

    def without_repeats(self, metrics: dict[str, float]) -> dict[str, float]:
        shown = {name: value for name, value in metrics.items() if split_of(name)[0] in ("eval", "test")}
        is_new, self._last = repr(shown) != self._last, repr(shown) if shown else self._last
        return {name: value for name, value in metrics.items() if is_new or name not in shown}


def number(text: str) -> float:
    """The value of a match of `NUMBER`."""
    return float(text.replace(",", ""))


def whole(value: float | None) -> int | None:
    return int(value) if value is not None and math.isfinite(value) and value >= 0 else None


def pairs(text: str) -> dict[str, float]:
    """The numbers that are written as `name: 1` or `name=1`. A percentage becomes a fraction.

    >>> pairs("loss: 0.5, learning rate: 1e-3, acc (higher is better) = 75 %, time: 0:01:05")
    {'loss': 0.5, 'learning_rate': 0.001, 'accuracy': 0.75}
    """
    return {
        metric_name(name): number(value) / (100 if percent else 1)
        for name, value, percent in _PAIR.findall(text)
    }


def numbers_of(values: dict[object, object]) -> dict[str, float]:
    """The entries that are numbers, or text that spells one."""
    return {
        metric_name(str(name)): number(str(value))
        for name, value in values.items()
        if re.fullmatch(NUMBER, str(value))
    }
