"""Brings the readings of one log into the terms that all logs share."""

from .divergence import DivergenceCheck
from .formats.base import Reading
from .steps import StepCounter
from .synonyms import Synonyms

_HUGGING_FACE = ("huggingface", "trainer_state")


class Normalizer:
    """Counts steps through the run, adds the usual names, and marks a loss that is lost."""

    def __init__(self, epochs: float | None) -> None:
        self._divergence, self._steps, self._synonyms = DivergenceCheck(), StepCounter(epochs), Synonyms()

    @property
    def is_diverged(self) -> bool:
        """As things stand after the last reading."""
        return self._divergence.is_diverged

    def normalize(self, reading: Reading, format: str | None) -> Reading:
        self._steps.place(reading)
        is_trainer = format in (*_HUGGING_FACE, "paddlenlp") or "train_runtime" in reading.metrics
        self._synonyms.add_to(reading, is_train_loss_a_mean=is_trainer)
        # The Trainer leaves a loss that is NaN out of its mean, and so prints 0.
        self._divergence.add(reading, prints_nan_as_zero=format in _HUGGING_FACE)
        return reading

    def close(self) -> list[Reading]:
        """What is known only once the log has ended."""
        return self._synonyms.close() + self._steps.close()
