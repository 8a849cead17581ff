"""What a function returns, as metrics: an Optuna objective returns its score, and reports nothing."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from .objective import Objective


@dataclass(frozen=True)
class Returned:
    """The numbers in it. All else, such as a model, stays in the rank."""

    named: dict[str, float] = field(default_factory=dict)
    unnamed: tuple[float, ...] = ()

    @classmethod
    def of(cls, value: object) -> "Returned":
        if isinstance(value, Mapping):
            return cls({str(name): n for name, item in value.items() if (n := _number(item)) is not None})
        numbers = [_number(item) for item in (value if isinstance(value, list | tuple) else [value])]
        return cls() if None in numbers else cls(unnamed=tuple(n for n in numbers if n is not None))

    def metrics(self, objective: Objective, reported: Collection[str]) -> dict[str, float]:
        """Those that were not `reported`.

        Unnamed numbers are the objectives in their order, but only if nothing was reported. Otherwise, with
        a misspelt objective, an exit status or a training loss would be ranked in silence.
        """
        names = [one.metric for one in (objective, *objective.also)]
        if len(self.unnamed) == len(names) and not reported:
            return dict(zip(names, self.unnamed, strict=True))
        return {name: value for name, value in self.named.items() if name not in reported}


def _number(value: Any) -> float | None:
    """Also of a tensor or an array that has one element."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
        plain = value.item() if hasattr(value, "item") else value
        if isinstance(plain, int | float) and not isinstance(plain, bool):
            return float(plain)
    return None
