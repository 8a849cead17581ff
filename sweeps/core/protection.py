"""Tells from a trial's reports when its score says nothing yet, so that it must not be pruned."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .evaluations import SAMPLE
from .rate_settings import RateSettings

LAST_PLATEAU_RUNG = 50
"""A score that stands still later than this has converged, or has collapsed for good."""

_ACCURACY = re.compile(r"(?:eval|val|valid|dev)[_/]acc(?:uracy)?|acc(?:uracy)?")
_ZERO_FOR_ONE_CLASS = re.compile(r"(?:\w+[_/])?(?:f1|mcc|matthews_correlation)")


@dataclass
class Protection:
    """A trial is protected in its warm-up, and while it is a classifier that predicts one class."""

    rate: RateSettings = field(default_factory=RateSettings)
    _last_rate: tuple[int, float] | None = None
    """The step and the value."""
    _has_risen: bool = False
    _has_peaked: bool = False
    _accuracies: dict[str, tuple[int, float]] = field(default_factory=dict)
    _is_accuracy_flat: bool = False
    _is_one_class: bool = False

    def add(self, step: int, metrics: Mapping[str, float]) -> None:
        if (rate := metrics.get("learning_rate", metrics.get("lr"))) is not None:
            if self._last_rate and self._last_rate[0] < step and rate != 0:  # 0 while fp16 skips steps
                self._has_risen |= rate > self._last_rate[1]
                self._has_peaked |= rate <= self._last_rate[1]
            self._last_rate = step, rate
        for name, value in metrics.items():
            if _ACCURACY.fullmatch(name.removeprefix(SAMPLE)):
                before = self._accuracies.get(name)
                self._is_accuracy_flat = before is not None and before[0] < step and before[1] == value
                self._accuracies[name] = step, value
        metrics = {name.removeprefix(SAMPLE): value for name, value in metrics.items()}
        if "predicted_classes" in metrics:
            self._is_one_class = metrics["predicted_classes"] == 1
        elif signs := [value for name, value in metrics.items() if _ZERO_FOR_ONE_CLASS.fullmatch(name)]:
            self._is_one_class = not any(signs)

    def holds(self, rung: int, step: int, total: int) -> bool:
        """For a score at this rung. A warm-up that no setting gives lasts while the reported rate rises."""
        last_step = self.rate.last_warmup_step(total)
        is_warming_up = step <= last_step if last_step else self._has_risen and not self._has_peaked
        return is_warming_up or self._is_one_class or (self._is_accuracy_flat and rung <= LAST_PLATEAU_RUNG)
