"""The user's own patterns: a regular expression for each metric, whose first group is its value."""

import contextlib
import re
from collections.abc import Mapping

from .base import NUMBER, Format, Reading, number, whole


class Patterns(Format):
    name = "patterns"
    mark = ""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}

    def read(self, line: str) -> list[Reading]:
        metrics = {}
        for name, pattern in self._patterns.items():
            if (match := pattern.search(line)) and match[1]:
                text = match[1].strip(" ,;|'\")]}")
                digits = text.removesuffix("%")
                with contextlib.suppress(ValueError):
                    value = number(digits) if re.fullmatch(NUMBER, digits) else float(digits)
                    metrics[name] = value / (100 if text.endswith("%") else 1)
        return [Reading.of(metrics, whole(metrics.pop("total", None)))] if metrics else []
