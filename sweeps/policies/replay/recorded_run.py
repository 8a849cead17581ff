"""A training run whose whole curve is known, reduced to what `sweep replay` needs of it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ...core.rungs import Rungs
from ...core.scoring.curve import Curve, Report
from ...core.scoring.objective import Objective
from ...core.scoring.protection import Protection, RateSettings


@dataclass(frozen=True)
class Stage:
    """The run as a policy sees it at one rung."""

    rungs: Rungs
    protected: Collection[int]
    spent: float
    """The compute that it has taken so far."""
    also_rungs: Mapping[str, Rungs] = field(default_factory=dict)
    sample_rows: int = 0
    errors: Mapping[int, Sequence[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class RecordedRun:
    """One recorded run: how it looked at each rung, and how it ended."""

    objective: Objective
    rate: float | None
    """Its learning rate."""
    stages: list[Stage]
    """Where it can be paused or pruned."""
    end: Stage
    """Where it completes or diverges."""
    score: float | None
    """None if it diverges."""
    compared_score: float | None
    """That on the rows of its rungs."""
    final_cost: float
    """Its true result, on a scale where lower is better. It is infinite if there is none."""
    whole: float
    """The compute of all that was recorded."""

    @classmethod
    def of(
        cls,
        points: Sequence[tuple[Report, float]],
        objective: Objective,
        settings: Mapping[str, Any],
        protected: Collection[int] = (),
    ) -> Self:
        """Makes one of its reports, each with the compute up to it, and its flat settings.

        `protected` adds to their rungs.
        """
        rate = RateSettings.named_in(settings)
        curve, stages, spent = Curve(objective, Protection(rate)), [], 0.0

        def stage() -> Stage:
            held = {*curve.protected, *protected}
            return Stage(dict(curve.rungs), held, spent, {}, curve.sample_rows, curve.errors)

        for report, spent in points:  # noqa: B007
            if curve.add(report) and not report.is_final:
                stages.append(stage())
            if curve.divergence:
                break
        score = None if curve.divergence else curve.score
        final = points[-1][0].metrics.get(objective.metric) if score is None else score
        final_cost = objective.cost(final) if final is not None and math.isfinite(final) else math.inf
        compared = curve.sample_score if curve.sample_rows else score
        return cls(objective, rate.peak, stages, stage(), score, compared, final_cost, points[-1][1])
