"""What a sweep optimises, and whether a trial's metrics meet its requirements."""

import contextlib
import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from ...own.search_spaces import Expression, ExpressionError, show
from ..errors import Problem, suggest

UNMEASURED = 1e6
"""The shortfall where a metric has no finite value."""
BOUNDLESS = UNMEASURED / 2
"""The most that a measured value misses by, so that it is still nearer than one that has none."""

SEED, FOLD = "seed", "fold"
REPEATED = (SEED, FOLD)
"""The axes that are averaged, unless `objective.over` names others."""

Metrics = Mapping[str, float]

_parsed = functools.cache(Expression)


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
    over: tuple[str, ...] = REPEATED
    """Trials that differ only in these axes are the repeats of one setting, and are averaged."""

    def cost(self, value: float) -> float:
        """`value` on a scale where lower is better."""
        return value if self.mode == "min" else -value

    @property
    def scoring(self) -> "Objective":
        """The part that gives a trial its score."""
        return Objective(self.metric, self.mode, self.at)

    @property
    def metrics(self) -> tuple[str, ...]:
        """All that it names, with the one that ranks first."""
        return self.metric, *further_metrics(self)

    @property
    def is_score_alone(self) -> bool:
        return not (self.require or self.also)

    def to_json(self) -> dict[str, Any]:
        also = [{"metric": one.metric, "mode": one.mode} for one in self.also]
        more = {name: value for name, value in {"require": list(self.require), "also": also}.items() if value}
        over = {} if self.over == REPEATED else {"over": list(self.over)}
        return {"metric": self.metric, "mode": self.mode, "at": self.at, **more, **over}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        also = tuple(map(cls.from_json, stored.get("also", ())))
        require, over = tuple(stored.get("require", ())), tuple(stored.get("over", REPEATED))
        return cls(stored["metric"], stored["mode"], stored.get("at", "last"), require, also, over)

    def __str__(self) -> str:
        required = f", if {' and '.join(self.require)}" if self.require else ""
        metric = f"final {self.metric}" if self.at == "last" else f"{self.metric} at any step"
        return f"the {'lowest' if self.mode == 'min' else 'highest'} {metric}{required}"


def _shortfall(text: str, metrics: Metrics) -> float:
    try:
        return min(_parsed(text).shortfall(metrics), BOUNDLESS)
    except (KeyError, ExpressionError):
        return UNMEASURED


def shortfalls(objective: Objective, metrics: Metrics) -> dict[str, float]:
    """By how much the metrics miss each requirement, as Optuna takes constraints: 0 where it holds."""
    return {text: _shortfall(text, metrics) for text in objective.require}


def measured_shortfalls(objective: Objective, metrics: Metrics) -> dict[str, float]:
    """The shortfalls that can be known of an unfinished trial, which may not have all its metrics yet."""
    return {text: value for text, value in shortfalls(objective, metrics).items() if value != UNMEASURED}


def is_feasible(objective: Objective, metrics: Metrics) -> bool:
    return not any(_shortfall(text, metrics) for text in objective.require)


def broken(objective: Objective, metrics: Metrics, are_means: bool = False) -> list[str]:
    """Each requirement that does not hold, with the values that break it.

    >>> broken(Objective("f1", "max", require=("ms < 20", "mb < 9", "f1 > 0")), {"ms": 31.5, "f1": 0.9})
    ['ms < 20 (ms is 31.5)', 'mb < 9 (mb has no finite value)']
    """

    def value(name: str) -> str:
        if name not in metrics:
            return f"{name} has no finite value"
        return f"{name} is {show(metrics[name])}{' on average' * are_means}"

    return [
        f"{text} ({', '.join(map(value, sorted(_parsed(text).names)))})"
        for text in objective.require
        if _shortfall(text, metrics)
    ]


def further_metrics(objective: Objective) -> dict[str, tuple[str, int]]:
    """The metrics that `require` and `also` name, each with its place in one of the two lists."""
    named = {one.metric: ("also", place) for place, one in enumerate(objective.also)}
    for place, text in enumerate(objective.require):
        with contextlib.suppress(ExpressionError):  # the planner says what is wrong with it
            named |= {name: ("require", place) for name in sorted(_parsed(text).names) if name not in named}
    return named


def unreported(objective: Objective, reported: Collection[str], who: str, advice: str = "") -> list[Problem]:
    """A problem for each further metric that is not among those `reported`. `who` follows "which"."""
    problems = []
    for name, (key, place) in further_metrics(objective).items():
        if name in reported:
            continue
        text = objective.require[place] if key == "require" else ""
        fix = suggest(name, reported) if reported else ""
        if odd := next((one for one in reported if name in one != name and one in text), None):
            fix = f"If you mean {odd}, write its name between backticks."
        cause = (
            f"objective.{key} names `{name}`, which {who}; there are {', '.join(reported) or 'no metrics'}"
        )
        problems.append(Problem(cause, f"{fix} {advice}".strip(), ("objective", key, place)))
    return problems
