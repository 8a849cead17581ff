"""PaddleFleetX: `[train]` and `[eval]` lines, whose batches count from 0 in each epoch."""

import re

from .base import Format, Reading, pairs

_LINE = re.compile(
    r"\[(train|eval|test)\] epoch: *\[?(\d+)(?:/(\d+)\])?,(?: batch: *\[?(\d+)(?:/(\d+)\])?,)?", re.IGNORECASE
)


class PpFleetX(Format):
    name = "ppfleetx"
    mark = r"\] epoch:"

    def __init__(self) -> None:
        self._epoch = self._step = self._steps_before = 0

    def read(self, line: str) -> list[Reading]:
        match = _LINE.search(line)
        if match is None:
            return []
        split, epoch, batch = match[1].lower(), int(match[2]), match[4]
        metrics = pairs(line[match.end() :]) | ({"batch": float(batch)} if batch else {})
        if split != "train":
            named = {name.removeprefix(f"{split}_"): value for name, value in metrics.items()}
            return [Reading({f"{split}_{name}": value for name, value in named.items()})]
        if batch is None:
            return []
        batches = int(match[5] or 0)
        if epoch != self._epoch:
            self._epoch, self._steps_before = epoch, epoch * batches or self._step * (epoch > self._epoch)
        self._step = self._steps_before + int(batch) + 1
        return [Reading(metrics | {"epoch": epoch}, self._step, int(match[3] or 0) * batches or None)]
