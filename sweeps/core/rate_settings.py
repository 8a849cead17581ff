"""A trial's learning rate and warm-up, as far as the usual names of its settings give them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

_RATE = re.compile(r"(?:max_|peak_|base_)?(?:lr|learning_rate)")
_WARMUP = r"(?:num_|lr_)?warm_?up(?:_num)?"
_WARMUP_STEPS_OR_SHARE = re.compile(
    rf"{_WARMUP}(?:_(?:steps|iters|updates|fraction|frac|ratio|proportion|pct))?"
)
_WARMUP_EPOCHS = re.compile(rf"{_WARMUP}_epochs")
_EPOCHS = re.compile(r"(?:num_train_|num_|max_|n_)?epochs")


@dataclass(frozen=True)
class RateSettings:
    peak: float | None = None
    warmup_share: float = 0.0
    warmup_steps: float = 0.0

    @classmethod
    def named_in(cls, settings: Mapping[str, Any]) -> Self:
        """Takes flat settings. Of a dotted name the last part counts, and a number may be text.

        >>> RateSettings.named_in({"optim.lr": "3e-4", "warmup-epochs": 1, "num_train_epochs": 4})
        RateSettings(peak=0.0003, warmup_share=0.25, warmup_steps=0.0)
        """

        def numbers(pattern: re.Pattern[str]) -> list[float]:
            named = (value for name, value in settings.items() if pattern.fullmatch(_plain(name)))
            return [number for number in map(_number, named) if number > 0]

        warmups, epochs = numbers(_WARMUP_STEPS_OR_SHARE), numbers(_EPOCHS)
        shares = [one for one in warmups if one < 1]
        shares += [one / min(epochs) for one in numbers(_WARMUP_EPOCHS) if epochs]
        steps = [one for one in warmups if one >= 1]
        return cls(max(numbers(_RATE), default=None), max(shares, default=0.0), max(steps, default=0.0))

    def last_warmup_step(self, total: int) -> float:
        """0 if there is none. Steps beyond `total` are in another unit than the reports', and are ignored."""
        return max(self.warmup_share * total, self.warmup_steps if self.warmup_steps <= total else 0)


def _plain(name: str) -> str:
    return name.rpartition(".")[2].replace("-", "_").lower()


def _number(value: Any) -> float:
    try:
        return 0.0 if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return 0.0
