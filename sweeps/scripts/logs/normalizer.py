"""Brings the readings of one log into the terms that all logs share: its steps, names and divergence."""

import math

from ...core.scoring.curve import MAX_SKIPPED
from .clues import Clues
from .formats.base import Reading
from .steps import StepCounter
from .synonyms import Synonyms

_HUGGING_FACE = ("huggingface", "trainer_state")
_OWN_FORMATS = ("plain", "jsonl", "deepspeed")
"""Those whose lines a script's author has worded."""
_REWARDS = ("reward", "reward_std", "mean_reward", "reward_mean")
_MAX_ZEROS = 3
_VISIBLE_LOSS = 0.01
"""A loss above this does not reach exactly 0 by learning."""


class Normalizer:
    """Counts steps through the run, adds the usual names, and marks a loss that is lost."""

    def __init__(self, clues: Clues, has_patterns: bool = False) -> None:
        """The names that the user's patterns give are never taken from them."""
        self.divergence, self._steps, self._synonyms = DivergenceCheck(), StepCounter(clues), Synonyms(clues)
        self._has_patterns = has_patterns

    def normalize(self, reading: Reading, format: str | None) -> Reading:
        self._steps.place(reading, self._has_patterns or format in _OWN_FORMATS)
        is_trainer = format in (*_HUGGING_FACE, "paddlenlp") or "train_runtime" in reading.metrics
        self._synonyms.add_to(reading, format in _OWN_FORMATS and not self._has_patterns, is_trainer)
        # The Trainer leaves a loss that is NaN out of its mean, and so prints 0.
        self.divergence.add(reading, prints_nan_as_zero=format in _HUGGING_FACE)
        return reading

    def close(self) -> list[Reading]:
        """What is known only once the log has ended."""
        return self._synonyms.close() + self._steps.close()


class DivergenceCheck:
    """Tells from a log's readings whether training has diverged."""

    def __init__(self) -> None:
        self._skipped = self._zeros = 0
        self._loss = math.inf
        self._is_diverged = False

    @property
    def is_diverged(self) -> bool:
        """Whether it has, as things stand after the last reading."""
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
