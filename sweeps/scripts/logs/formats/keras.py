"""Keras: `Epoch 1/2`, and then `8/8 - 1s - loss: 0.9 - val_loss: 0.8`. Each epoch is a step."""

import re

from .base import Format, Reading, pairs

_EPOCH = re.compile(r"Epoch (\d+)/(\d+) *")
_LAST_BATCH = re.compile(r" *(\d+)/\1 [^:]*?\b\d+s\b[^:]*? - (?=\w+: )")


class Keras(Format):
    name = "keras"
    mark = r"^Epoch |\d - \w+: |s - \w+: |step - \w+: "

    def __init__(self) -> None:
        self._epoch: tuple[int, int] | None = None
        self._batches: str | None = None

    def read(self, line: str) -> list[Reading]:
        if heading := _EPOCH.fullmatch(line):
            self._epoch, self._batches = (int(heading[1]), int(heading[2])), None
        match = _LAST_BATCH.match(line)
        if not (match and self._epoch) or self._batches not in (None, match[1]):
            return []  # `evaluate` prints such lines too, with the names of training
        metrics, (epoch, epochs), self._batches = pairs(line[match.end() :]), self._epoch, match[1]
        if any(name.startswith("val_") for name in metrics):
            self._epoch = None
        if "accuracy" in metrics:
            metrics["train_accuracy"] = metrics.pop("accuracy")
        return [Reading(metrics | {"epoch": epoch}, epoch, epochs, qualified={"train_accuracy"})]
