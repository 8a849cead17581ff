"""What the Trainers of Hugging Face and PaddleNLP print alike: the announcement, and blocks of metrics."""

import re

from ..names import metric_name
from .base import NUMBER, Format, Reading, number

_TOTAL = re.compile(r"Total optimization steps = ([\d,]+)")
_EPOCHS = re.compile(r"Num Epochs = ([\d,]+)")
_BLOCK = re.compile(r"\*{5} \w+ metrics \*{5}")
_ENTRY = re.compile(r"(?:^| )([\w/@.]+) +=  ?+ *(\S+) *$")

TRAINER_MARK = r" = |\*{5}"


class TrainerFormat(Format):
    def __init__(self) -> None:
        self.total: int | None = None
        self.epochs: int | None = None
        self._is_in_block = False

    def read_shared(self, line: str) -> list[Reading]:
        if match := _TOTAL.search(line):
            self.total = int(match[1].replace(",", "") or 0) or None
        elif match := _EPOCHS.search(line):
            self.epochs = int(match[1].replace(",", "") or 0) or None
        elif "*****" in line:
            self._is_in_block = bool(_BLOCK.search(line))
        elif self._is_in_block and (match := _ENTRY.search(line)) and re.fullmatch(NUMBER, match[2]):
            return [Reading({metric_name(match[1]): number(match[2])})]
        return []
