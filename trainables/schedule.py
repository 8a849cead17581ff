"""How long a trial trains, and at what rate."""

import math
from dataclasses import dataclass

from .params import TrainingParams


@dataclass(frozen=True)
class Schedule:
    steps_per_epoch: int
    total: int
    warmup: int
    peak: float

    @classmethod
    def of(cls, params: TrainingParams, examples: int) -> "Schedule":
        steps_per_epoch = math.ceil(examples / params.batch_size)
        total = max(1, round(params.epochs * steps_per_epoch))
        total = min(total, params.max_steps or total)
        return cls(steps_per_epoch, total, round(params.warmup_fraction * total), params.lr)

    def rate(self, step: int) -> float:
        """The rate of a step, counted from 1. It would reach 0 one step after the last.

        >>> [Schedule(6, total=6, warmup=2, peak=4.0).rate(step) for step in range(1, 7)]
        [2.0, 4.0, 4.0, 3.0, 2.0, 1.0]
        """
        if step <= self.warmup:
            return self.peak * step / self.warmup
        return self.peak * (self.total - step + 1) / (self.total - self.warmup)
