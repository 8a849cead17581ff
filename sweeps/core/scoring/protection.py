"""Tells from a trial's reports when its score says nothing yet, so that it must not be pruned."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ..evaluations import SAMPLE

LAST_PLATEAU_RUNG = 50
"""A score that stands still later than this has converged, or has collapsed for good."""

_RATE = re.compile(r"(?:max_|peak_|base_)?(?:lr|learning_rate)")
_WARMUP = r"(?:num_|lr_)?warm_?up(?:_num)?"
_WARMUP_STEPS_OR_SHARE = re.compile(
    rf"{_WARMUP}(?:_(?:steps|iters|updates|fraction|frac|ratio|proportion|pct))?"
)
_WARMUP_EPOCHS = re.compile(rf"{_WARMUP}_epochs")
_EPOCHS = re.compile(r"(?:num_train_|num_|max_|n_)?epochs")
_ACCURACY = re.compile(r"(?:eval|val|valid|dev)[_/]acc(?:uracy)?|acc(?:uracy)?")
_ZERO_FOR_ONE_CLASS = re.compile(r"(?:\w+[_/])?(?:f1|mcc|matthews_correlation)")


@dataclass(frozen=True)
class RateSettings:
    """A trial's learning rate and warm-up, as far as the usual names of its settings give them."""

    peak: float | None = None
    warmup_share: float = 0.0
    warmup_steps: float = 0.0

    @classmethod
    def named_in(cls, settings: Mapping[str, Any], command: Sequence[str] = ()) -> Self:
        """Finds the rate and the warm-up among flat settings, and among a command's flags.

        Of a dotted name the last part counts, and a number may be text.

        >>> RateSettings.named_in({"optim.lr": "3e-4", "warmup-epochs": 1, "num_train_epochs": 4})
        RateSettings(peak=0.0003, warmup_share=0.25, warmup_steps=0.0)
        """
        words = [part for word in command for part in word.split("=", 1)]
        settings = {**settings, **{name.lstrip("-+"): value for name, value in itertools.pairwise(words)}}

        def numbers(pattern: re.Pattern[str]) -> list[float]:
            named = (value for name, value in settings.items() if pattern.fullmatch(_plain(name)))
            return [number for number in map(_number, named) if number > 0]

        warmups, epochs = numbers(_WARMUP_STEPS_OR_SHARE), numbers(_EPOCHS)
        shares = [one for one in warmups if one < 1]
        shares += [one / min(epochs) for one in numbers(_WARMUP_EPOCHS) if epochs]
        steps = [one for one in warmups if one >= 1]
        return cls(max(numbers(_RATE), default=None), max(shares, default=0.0), max(steps, default=0.0))

    def last_warmup_step(self, total: int) -> float:
        """The step at which the warm-up ends, or 0 without one.

        Steps beyond `total` are in another unit than the reports', and are ignored.
        """
        return max(self.warmup_share * total, self.warmup_steps if self.warmup_steps <= total else 0)


def _plain(name: str) -> str:
    return name.rpartition(".")[2].replace("-", "_").lower()


def _number(value: Any) -> float:
    try:
        return 0.0 if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return 0.0


@dataclass
class Protection:
    """Tracks whether a trial is safe from pruning: in its warm-up, or while it predicts only one class."""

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
        """Whether a score at this rung is protected.

        A warm-up that no setting gives lasts while the reported rate rises.
        """
        last_step = self.rate.last_warmup_step(total)
        is_warming_up = step <= last_step if last_step else self._has_risen and not self._has_peaked
        return is_warming_up or self._is_one_class or (self._is_accuracy_flat and rung <= LAST_PLATEAU_RUNG)
