"""What a function returns, as metrics: an Optuna objective returns its score."""

import contextlib
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from .objective import Objective


@dataclass(frozen=True)
class Returned:
    """The numbers in it. All else, such as a model, stays in the rank."""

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
        """Unnamed numbers are the objectives in their order.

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
