"""The log in which a trial's Python processes list the files that they write."""

import os
from pathlib import Path

from .sitecustomize import VARIABLE


def variables(log: Path, python_path: str | None) -> dict[str, str]:
    """The variables that make a Python process keep the log, given the `PYTHONPATH` that it would have."""
    folders = [str(Path(__file__).parent), python_path]
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders)), VARIABLE: str(log)}


class WriteLog:
    """Reads the log, for the driver. It exists from a run's first trial until the run ends in good order."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._paths: set[str] = set()
        self._offset = 0

    def paths(self) -> set[str]:
        """The real paths that trials have written, removed or made so far."""
        try:
            with self.file.open("rb") as file:
                file.seek(self._offset)
                whole, end, _ = file.read().rpartition(b"\0")
        except OSError:
            return self._paths
        self._offset += len(whole + end)
        self._paths.update(map(os.fsdecode, whole.split(b"\0") if whole else ()))
        return self._paths
