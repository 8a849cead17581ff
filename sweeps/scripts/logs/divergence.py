"""Tells from a log's readings whether training has diverged."""

import math

from ...core.scoring.curve import MAX_SKIPPED
from .formats.base import Reading

_REWARDS = ("reward", "reward_std", "mean_reward", "reward_mean")
_MAX_ZEROS = 3
_VISIBLE_LOSS = 0.01
"""A loss above this does not reach exactly 0 by learning."""


class DivergenceCheck:
    def __init__(self) -> None:
        self._skipped = self._zeros = 0
        self._loss = math.inf
        self._is_diverged = False

    @property
    def is_diverged(self) -> bool:
        """As things stand after the last reading."""
        return self._is_diverged or self._zeros > 0

    def add(self, reading: Reading, prints_nan_as_zero: bool) -> None:
        """Marks the reading if its loss is lost, or is that of a skipped step."""
        metrics = reading.metrics
        loss, norm = metrics.get("loss"), metrics.get("grad_norm", 0)
        # A policy gradient's loss is 0 whenever its advantages sum to 0.
        is_policy_gradient = any(math.isfinite(metrics.get(name, math.nan)) for name in _REWARDS)
        if loss == 0 and is_policy_gradient and not math.isfinite(norm):
            reading.skipped = 1
        elif loss == 0 and prints_nan_as_zero and not is_policy_gradient:
            reading.has_lost_loss = not math.isfinite(norm)
            if not norm and self._loss > _VISIBLE_LOSS:  # or else a batch had no labels
                self._zeros, reading.skipped = self._zeros + 1, 1
        elif loss is not None:
            self._skipped, self._zeros, self._loss = 0, 0, loss
        self._skipped += reading.skipped
        reading.has_lost_loss |= self._skipped >= MAX_SKIPPED or self._zeros >= _MAX_ZEROS
        self._is_diverged |= reading.has_lost_loss or not math.isfinite(loss or 0)
