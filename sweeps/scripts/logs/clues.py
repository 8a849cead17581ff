"""What is known of a script's run besides its log: from the sweep file, its flags, and other trials."""

import contextlib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from ...core.scoring.lessons import Lesson

_HOW_MANY = r"(?:(?:max|num|n|total)_?)?(?:train(?:ing)?_)?"
_OF_SOMETHING_ELSE = re.compile(r"(?:eval|val|test|log|save|warm|checkpoint|early|sample)\w*\.")


@dataclass(frozen=True)
class Clues:
    """Facts that help to read a log."""

    epochs: float | None = None
    """As `metrics.epochs` gives them, which overrules the log."""
    flag_steps: float | None = None
    flag_epochs: float | None = None
    """As the script's flags suggest them. They count only where the log has none."""
    lessons: tuple[Lesson, ...] = ()

    def has_learnt(self, kind: str) -> bool:
        return any(lesson.kind == kind for lesson in self.lessons)


def schedule_in(settings: Iterable[tuple[str, object]]) -> tuple[float | None, float | None]:
    """The last step and the last epoch that a script's flags and settings give. Of one name, the last counts.

    >>> schedule_in([("--max-iters", "500"), ("--eval_iters", "9"), ("fit.max_epochs", 3), ("--steps", -1)])
    (500.0, 3.0)
    """
    named = {name.lstrip("-+").replace("-", "_").lower(): value for name, value in settings}

    def largest(unit: str) -> float | None:
        found = []
        for name, value in named.items():
            if re.fullmatch(_HOW_MANY + unit, name.rpartition(".")[2]) and not _OF_SOMETHING_ELSE.search(
                name
            ):
                with contextlib.suppress(ValueError):
                    found.append(float(str(value)))
        return max((one for one in found if 0 < one < math.inf), default=None)

    return largest("(?:steps|iters|iterations|updates)"), largest("epochs")
