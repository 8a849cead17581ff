"""NeMo 2: `Training epoch 0, iteration 9/99 | global_step: 9 | reduced_train_loss: 2.5 | val_loss: 2.6`.

The iteration starts again each epoch, and each line repeats the last validation's metrics.
"""

import re

from .base import Format, NewValidation, Reading, pairs

_LINE = re.compile(r"Training epoch (\d+), iteration \d+/\d+ \|")


class NeMo(Format):
    name = "nemo"
    mark = "Training epoch "

    def __init__(self) -> None:
        self._validation = NewValidation()

    def read(self, line: str) -> list[Reading]:
        match = _LINE.search(line)
        if match is None:
            return []
        metrics = self._validation.without_repeats(pairs(line[match.end() :]))
        if "reduced_train_loss" in metrics:
            metrics["loss"] = metrics["reduced_train_loss"]
        return [Reading.of(metrics | {"epoch": float(match[1])})]
