"""How long a trial trains, and at what rate."""

import math
from dataclasses import dataclass

from .params import TrainingParams


@dataclass(frozen=True)
class Schedule:
    """A trial's steps, and the learning rate of each."""

    steps_per_epoch: int
    total: int
    warmup: int
    decay: int
    """The last steps, over which the rate falls."""
    peak: float
    floor: float = 0.0
    is_cosine: bool = False

    @classmethod
    def of(cls, params: TrainingParams, examples: int) -> "Schedule":
        steps_per_epoch = math.ceil(examples / params.batch_size)
        total = max(1, round(params.epochs * steps_per_epoch)) if params.steps is None else params.steps
        warmup = round(params.warmup_fraction * total) if params.warmup_steps is None else params.warmup_steps
        decay = {"constant": 0, "wsd": round(params.decay_fraction * total)}.get(params.schedule, total)
        decay = max(0, min(decay, total - warmup))
        return cls(
            steps_per_epoch, total, warmup, decay, params.lr, params.min_lr, params.schedule == "cosine"
        )

    def rate(self, step: int) -> float:
        """The rate of a step, counted from 1. It would reach the floor one step after the last.

        >>> [Schedule(7, total=7, warmup=2, decay=4, peak=4.0).rate(step) for step in range(1, 8)]
        [2.0, 4.0, 4.0, 4.0, 3.0, 2.0, 1.0]
        """
        if step <= self.warmup:
            return self.peak * step / self.warmup
        left = self.total - step + 1
        if left > self.decay:
            return self.peak
        if self.is_cosine:
            return self.floor + (self.peak - self.floor) * (1 - math.cos(math.pi * left / self.decay)) / 2
        return self.floor + (self.peak - self.floor) * left / self.decay
