"""fairseq: `| INFO | valid | epoch 002 | loss 4.6 | num_updates 80`, and `train_inner` lines with `=`."""

import re

from ..names import SPLITS, metric_name
from .base import NUMBER, Format, Reading, number

_LINE = re.compile(r"\| INFO \| (train|train_inner|valid|test) \| epoch (\d+)")
_FIELD = re.compile(rf"\b([a-z]\w{{0,80}})[ =]({NUMBER})")


class Fairseq(Format):
    name = "fairseq"
    mark = "num_updates"

    def read(self, line: str) -> list[Reading]:
        match = _LINE.search(line)
        if match is None:
            return []
        values = {metric_name(name): number(value) for name, value in _FIELD.findall(line, match.end())}
        place = {"epoch": float(match[2]), "step": values.pop("num_updates", -1)}
        prefix = "" if match[1].startswith("train") else f"{SPLITS[match[1]]}_"
        return [Reading.of({prefix + name: value for name, value in values.items()} | place)]
