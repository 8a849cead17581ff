"""Reads one text log: finds its format, and tells a healthy run from one that has diverged."""

import math
import re
from collections.abc import Iterable, Mapping

from ...core.curve import MAX_SKIPPED
from ...core.faults import OUT_OF_MEMORY
from .formats import DETECTED, FORMATS
from .formats.base import Format, Reading
from .formats.patterns import Patterns
from .lines import Lines
from .names import with_synonyms

_MAX_ZEROS = 3
_VISIBLE_LOSS = 0.01
"""A loss above this does not reach exactly 0 by learning."""


class LogReader:
    def __init__(self, format: str | None = "auto", patterns: Mapping[str, str] | None = None) -> None:
        kinds = DETECTED if format == "auto" else [FORMATS[format]] if format in FORMATS else []
        self._candidates: list[tuple[re.Pattern[str], Format]] = [(re.compile(k.mark), k()) for k in kinds]
        self._patterns = Patterns(patterns) if patterns else None
        self._lines = Lines()
        self._skipped = self._zeros = 0
        self._loss = math.inf
        self._is_diverged = False
        self.format: str | None = None
        self.memory_error: str | None = None
        """The line that says so, unless training went on after it."""

    @property
    def is_diverged(self) -> bool:
        """As things stand at the end of what was read."""
        return self._is_diverged or self._zeros > 0

    def feed(self, data: bytes) -> list[Reading]:
        return self._read(self._lines.feed(data))

    def close(self) -> list[Reading]:
        readings = self._read(self._lines.close())
        return readings + [self._judged(held) for _, one in self._candidates for held in one.close()]

    def _read(self, lines: Iterable[str]) -> list[Reading]:
        readings: list[Reading] = []
        for line in lines:
            found = self._known(line)
            if self._patterns and (own := self._patterns.read(line)):
                self.format = self.format or self._patterns.name
                found = own + [_without(reading, own[0].metrics) for reading in found]
            if found:
                self.memory_error = None
                readings += map(self._judged, found)
            elif ("emory" in line or "ALLOC" in line or "rror" in line) and OUT_OF_MEMORY.search(line):
                self.memory_error = line.strip()[:500]
        return readings

    def _known(self, line: str) -> list[Reading]:
        for place, (mark, candidate) in enumerate(self._candidates):
            if mark.search(line) and (found := candidate.read(line)):
                # A stray line of JSON or of plain text says little about the rest.
                if candidate.name not in ("jsonl", "plain"):
                    del self._candidates[place + 1 :]
                    self.format = candidate.name
                self.format = self.format or candidate.name
                return found
        return []

    def _judged(self, reading: Reading) -> Reading:
        metrics = reading.metrics = with_synonyms(reading.metrics)
        loss, norm = metrics.get("loss"), metrics.get("grad_norm", 0)
        if loss == 0 and self.format == "huggingface":
            # The Trainer leaves a loss that is NaN out of its mean, and so prints 0.
            reading.has_lost_loss = not math.isfinite(norm)
            if not norm and self._loss > _VISIBLE_LOSS:  # or else a batch had no labels
                self._zeros, reading.skipped = self._zeros + 1, 1
        elif loss is not None:
            self._skipped, self._zeros, self._loss = 0, 0, loss
        self._skipped += reading.skipped
        reading.has_lost_loss |= self._skipped >= MAX_SKIPPED or self._zeros >= _MAX_ZEROS
        is_finite = all(math.isfinite(metrics.get(name, 0)) for name in ("loss", "eval_loss"))
        self._is_diverged |= reading.has_lost_loss or not is_finite
        return reading


def _without(reading: Reading, names: Iterable[str]) -> Reading:
    for name in names:
        reading.metrics.pop(name, None)
    return reading
