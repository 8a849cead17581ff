"""What a sweep optimises."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self


@dataclass(frozen=True)
class Objective:
    """The metric that ranks trials, with the conditions for winning and any further metrics that count."""

    metric: str
    mode: Literal["min", "max"]
    at: Literal["last", "best"] = "last"
    require: tuple[str, ...] = ()
    """Expressions over a trial's metrics. A trial that breaks one cannot win."""
    also: tuple["Objective", ...] = ()
    """With these, trials have a Pareto front."""

    def cost(self, value: float) -> float:
        """`value` on a scale where lower is better."""
        return value if self.mode == "min" else -value

    @property
    def scoring(self) -> "Objective":
        """The part that gives a trial its score."""
        return Objective(self.metric, self.mode, self.at)

    @property
    def is_score_alone(self) -> bool:
        return not (self.require or self.also)

    def to_json(self) -> dict[str, Any]:
        also = [{"metric": one.metric, "mode": one.mode} for one in self.also]
        more = {name: value for name, value in {"require": list(self.require), "also": also}.items() if value}
        return {"metric": self.metric, "mode": self.mode, "at": self.at, **more}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        also = tuple(map(cls.from_json, stored.get("also", ())))
        return cls(
            stored["metric"], stored["mode"], stored.get("at", "last"), tuple(stored.get("require", ())), also
        )

    def __str__(self) -> str:
        required = f", if {' and '.join(self.require)}" if self.require else ""
        metric = f"final {self.metric}" if self.at == "last" else f"{self.metric} at any step"
        return f"the {'lowest' if self.mode == 'min' else 'highest'} {metric}{required}"
