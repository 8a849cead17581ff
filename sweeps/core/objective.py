"""What a sweep optimises."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Objective:
    """The metric that ranks trials."""

    metric: str
    mode: Literal["min", "max"]
    at: Literal["last", "best"] = "last"

    def cost(self, value: float) -> float:
        """`value` on a scale where lower is better."""
        return value if self.mode == "min" else -value

    def __str__(self) -> str:
        return f"{self.metric} ({self.mode}, at {self.at})"
