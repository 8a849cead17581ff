"""A tree of settings that remembers where each value was written."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.errors import Key, Problem


@dataclass(frozen=True)
class Origin:
    """Where a value was written, and the folder that its paths start from."""

    source: str
    folder: Path
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.source}:{self.line}" if self.line else self.source


@dataclass
class Document:
    """Settings as they were written, before they are checked."""

    tree: dict[str, Any]
    origins: dict[Key, Origin]
    """Has at least the empty key, which stands for the whole document."""
    problems: list[Problem] = field(default_factory=list)
    """Faults that did not prevent reading, such as duplicate keys."""
    is_bundled: bool = False
    """A recipe has no folder of its own, so its paths start from the current one."""

    @property
    def folder(self) -> Path:
        return self.origins[()].folder

    def origin(self, key: Key) -> Origin:
        """Where `key` was written, or else the nearest section around it."""
        while key not in self.origins:
            key = key[:-1]
        return self.origins[key]

    def placed(self, problems: Iterable[Problem]) -> list[Problem]:
        """The problems with their places filled in, once each, in the order of the file."""
        placed = (
            dataclasses.replace(problem, place=problem.place or str(self.origin(problem.key)))
            for problem in problems
        )
        return sorted({(problem.place, problem.cause): problem for problem in placed}.values(), key=_position)


def _position(problem: Problem) -> tuple[str, int]:
    file, _, line = problem.place.rpartition(":")
    return (file, int(line)) if line.isdecimal() else (problem.place, 0)
