"""The last lines of a log, for an error message."""

import contextlib
from pathlib import Path

from .lines import clean

_TAIL_LINES = 12


def tail(log: Path) -> str:
    with contextlib.suppress(OSError), log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4000))
        lines = [clean(line) for line in file.read().decode(errors="replace").splitlines() if line.strip()]
        if lines:
            return "\n".join([f"The end of {log}:", *(f"  {line}" for line in lines[-_TAIL_LINES:])])
    return ""
