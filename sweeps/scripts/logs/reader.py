"""Reads one text log: finds its format, and notices when it has run out of memory."""

import re
from collections.abc import Iterable, Mapping

from ...core.faults import OUT_OF_MEMORY
from .clues import Clues
from .formats import DETECTED, FORMATS
from .formats.base import Format, Reading
from .formats.generic import Patterns
from .lines import Lines
from .normalizer import Normalizer


class LogReader:
    """Turns the bytes of a text log into readings, by the given format or the one that it detects."""

    def __init__(
        self,
        format: str | None = "auto",
        patterns: Mapping[str, str] | None = None,
        clues: Clues | None = None,
    ) -> None:
        kinds = DETECTED if format == "auto" else [FORMATS[format]] if format in FORMATS else []
        self._candidates: list[tuple[re.Pattern[str], Format]] = [(re.compile(k.mark), k()) for k in kinds]
        self._patterns = Patterns(patterns) if patterns else None
        self._lines = Lines()
        self._normalizer = Normalizer(clues or Clues(), bool(patterns))
        self.format: str | None = None
        self.memory_error: str | None = None
        """The line that says so, unless training went on after it."""

    @property
    def is_diverged(self) -> bool:
        return self._normalizer.divergence.is_diverged

    def feed(self, data: bytes) -> list[Reading]:
        return self._read(self._lines.feed(data))

    def close(self) -> list[Reading]:
        readings = self._read(self._lines.feed(b"", is_last=True))
        for _, candidate in self._candidates:
            for held in candidate.close():
                self.format = self.format or candidate.name
                readings.append(self._normalized(held))
        return readings + self._normalizer.close()

    def _read(self, lines: Iterable[str]) -> list[Reading]:
        readings: list[Reading] = []
        for line in lines:
            found = self._known(line)
            if self._patterns and (own := self._patterns.read(line)):
                self.format = self.format or self._patterns.name
                found = own + [_without(reading, own[0].metrics) for reading in found]
            if found:
                self.memory_error = None
                readings += map(self._normalized, found)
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

    def _normalized(self, reading: Reading) -> Reading:
        return self._normalizer.normalize(reading, self.format)


def _without(reading: Reading, names: Iterable[str]) -> Reading:
    for name in names:
        reading.metrics.pop(name, None)
    return reading
