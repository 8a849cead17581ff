"""PaddleNLP's Trainer: `key: value` pairs after the logger's prefix. Evaluations have no step."""

import re

from .base import Reading, pairs
from .trainer import TRAINER_MARK, TrainerFormat

_PREFIX = re.compile(r"\[ *INFO\] - ")
_METRICS = re.compile(r"\w*loss: \S+, |.*\b(?:global_step|eval_runtime|train_runtime): ")


class PaddleNlp(TrainerFormat):
    name = "paddlenlp"
    mark = rf"loss: |_runtime: |global_step: |{TRAINER_MARK}"

    def read(self, line: str) -> list[Reading]:
        prefix = _PREFIX.search(line)
        if prefix is None:
            return []
        text = line[prefix.end() :]
        return [Reading.of(pairs(text), self.total)] if _METRICS.match(text) else self.read_shared(text)
