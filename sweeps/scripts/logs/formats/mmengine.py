"""MMEngine, and so XTuner and OpenMMLab: `Epoch(train) [1][10/20]` or `Iter(val) [4/4]`, and then pairs."""

import re

from ..names import SPLITS
from .base import Format, Reading, pairs

_LINE = re.compile(r"(?:Epoch|Iter)\((train|val|test)\) *(?:\[ *(\d+)\])?\[ *(\d+)/ *(\d+)\]")


class MMEngine(Format):
    name = "mmengine"
    mark = r"(?:Epoch|Iter)\("

    def read(self, line: str) -> list[Reading]:
        match = _LINE.search(line)
        if match is None:
            return []
        epoch, step, total = float(match[2]) if match[2] else None, int(match[3]), int(match[4])
        metrics = pairs(line[match.end() :])
        if match[1] == "train":
            return [Reading(metrics | ({"epoch": epoch} if epoch else {}), step, total, epoch=epoch)]
        if step < total:
            return []
        # Its accuracies are percentages with no sign.
        shares = {name: value / 100 for name, value in metrics.items() if name.startswith("accuracy")}
        return [Reading({f"{SPLITS[match[1]]}_{name}": value for name, value in (metrics | shares).items()})]
