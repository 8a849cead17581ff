"""The numbers in a progress bar's label or at its end: `Epoch 0: 50%|## | 4/8 [00:02<00:02, loss=1.6]`."""

import re

from .base import Format, NewValidation, Reading, pairs

_BAR = re.compile(r"(.{0,300}?)\d+%\|[^|]*\| *(\d+)/(\d+) \[(.*)\]")
_EPOCH = re.compile(r"(?i)epoch\W*(\d+)(?:/(\d+))?|^(\d+)\|\d+\|")
_NOT_TRAINING = re.compile(
    r"(?i)\b(?:val|valid|validat\w+|eval|evaluat\w+|dev|test|testing|sanity|predict\w*)\b"
)


class Tqdm(Format):
    """A bar may span one epoch or the run. One that names no epoch begins a new one when it starts again."""

    name = "tqdm"
    mark = r"%\|"

    def __init__(self) -> None:
        self._validation = NewValidation()
        self._starts, self._step = 1, 0

    def read(self, line: str) -> list[Reading]:
        match = _BAR.match(line)
        if match is None or _NOT_TRAINING.search(match[1]):
            return []
        metrics = pairs(match[1]) | pairs(match[4])
        if not any("loss" in name or "acc" in name for name in metrics):
            return []
        step, named = int(match[2]), _EPOCH.search(match[1])
        self._starts, self._step = self._starts + (step < self._step), step
        metrics.pop("step", None)
        reading = Reading(self._validation.without_repeats(metrics), step, int(match[3]), epoch=self._starts)
        if named:
            reading.epoch = reading.metrics["epoch"] = float(named[1] or named[3])
            reading.epochs = float(named[2]) if named[2] else None
        return [reading]
