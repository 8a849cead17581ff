"""Hugging Face's Trainer: a dict of numbers in version 4, and of strings in 5.

The dict has no step. The progress bar that is drawn again right after it has, while the one before may lag.
"""

import math
import re

from ..names import metric_name
from .base import NUMBER, Reading, number
from .trainer import TRAINER_MARK, TrainerFormat

_DICT = re.compile(r"\{'[^{}]*\}")
_ITEM = re.compile(rf"'([^']+)': (?:np\.\w+\()?'?({NUMBER})'?\)?[,}}]")
_BAR = re.compile(r"(?:(\w[\w ]*): +)?\d+%(?:\|[^|]*\|)? *(\d+)/(\d+) \[")


class HuggingFace(TrainerFormat):
    name = "huggingface"
    mark = rf"\{{'|\d/\d+ \[|{TRAINER_MARK}"

    def __init__(self) -> None:
        super().__init__()
        self._has_bars = False
        self._held: list[Reading] = []

    def read(self, line: str) -> list[Reading]:
        found = _DICT.search(line)
        items = _ITEM.findall(found[0]) if found else []
        metrics = {metric_name(name): number(value) for name, value in items}
        if "loss" in metrics or any(name.endswith(("_loss", "_runtime")) for name in metrics):
            ready, self._held = self.close(), [Reading.of(metrics, self.total)]
            return ready if self._has_bars else ready + self.close()
        bar = _BAR.search(line[-500:])
        if bar is None:
            shared = self.read_shared(line)
            return self.close() + shared if shared else []
        label, step, total = bar[1] or "", int(bar[2]), int(bar[3])
        if re.search("[A-Za-z]", label) and not re.search(r"(?i)train(ing)?$", label):
            return []
        self._has_bars = True
        if not self._held or self.total not in (None, total):
            return []
        self.total = total
        self._held[0].step, self._held[0].total = step, total
        return self.close()

    def close(self) -> list[Reading]:
        held, self._held = self._held, []
        for reading in held:
            epoch = reading.metrics.get("epoch", math.nan)
            if reading.step is None and self.total and self.epochs and math.isfinite(epoch):
                reading.step = round(epoch / self.epochs * self.total)
        return held
