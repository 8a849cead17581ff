"""The last lines of a log, for an error message or the report."""

import contextlib
import re
from pathlib import Path

from ...core.secrets.redaction import redacted
from .lines import clean

_TAIL_LINES = 12
_C_STACK = re.compile(rb"Current thread's C stack trace.*(?:\n(?:  .*|Extension modules: .*|))*\Z")
"""From 3.14 on, Python's fault handler prints it after the Python stack, and would crowd that out."""
_C_STACK_BYTES = 32_000
_LEAD_BYTES = 1000


def last_lines(log: Path, most: int, within_bytes: int) -> list[str]:
    """A log's last lines as a terminal shows them, so a progress bar is one. A missing file has none."""
    with contextlib.suppress(OSError), log.open("rb") as file:
        end = log.stat().st_size
        file.seek(max(0, end - _C_STACK_BYTES))
        if c_stack := _C_STACK.search(file.read(_C_STACK_BYTES)):
            end -= len(c_stack[0])
        start = max(0, end - within_bytes)
        before = file.read(start - file.seek(max(0, start - _LEAD_BYTES))).decode(errors="replace")
        written = file.read(end - start).decode(errors="replace").split("\n")
        lines = [clean(line.rstrip().rpartition("\r")[2]) for line in written]
        if start and "\r" not in written[0]:
            lines[0] = _cut_line(clean(before.rpartition("\n")[2]), lines[0])
        return [line for line in lines if line.strip()][-most:]
    return []


def _cut_line(lost: str, kept: str) -> str:
    """The cut may have taken a secret's name, or the start of its value."""
    return redacted(lost + kept)[-len(kept) :].partition(" ")[2] if kept else ""


def tail(log: Path) -> str:
    lines = last_lines(log, _TAIL_LINES, within_bytes=4000)
    return "\n".join([f"The end of {log}:", *(f"  {line}" for line in lines)]) if lines else ""


def ends_of_logs(first: Path, last: Path) -> str:
    """The ends of the logs of a trial's first and last rank, since Megatron prints on the last."""
    ends = {log.name: last_lines(log, 40, within_bytes=16_000) for log in (first, last)}
    ends = {name: lines for name, lines in ends.items() if lines}
    return "\n\n".join("\n".join([f"{name}:"] * (len(ends) > 1) + lines) for name, lines in ends.items())
