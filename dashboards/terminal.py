"""What all output shares: the console, the style of tables, and how numbers, times and scores are written."""

import math
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from sweeps.results import TrialResult, TrialState

STYLES = {"completed": "green", "running": "cyan", "pruned": "dim", "diverged": "yellow", "failed": "red"}

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Control characters are spelt out, so that user text cannot move the cursor or retitle the window."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class _Console(Console):
    def render_str(self, text: str, **options: Any) -> Any:
        return super().render_str(harmless(text), **options)

    def on_broken_pipe(self) -> None:
        """A signal that ends a run also ends the `tee` behind it. The run must still put its trials away."""
        if not self.stderr:
            super().on_broken_pipe()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def console(stderr: bool = False) -> Console:
    """User text is never read as markup, and piped lines are never wrapped."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 10_000
    return _Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


def print_lines(*lines: str) -> None:
    """They are left for the terminal to wrap, so that a command among them can be copied."""
    console().print("\n".join(lines), soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]] = ()) -> Table:
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for header in headers:
        result.add_column(header, overflow="fold")
    for row in rows:
        result.add_row(*row)
    return result


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if 0.01 <= abs(value) < 1000 else f"{value:.4g}"


def percent(chance: float) -> str:
    """A chance, no finer than it is known."""
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"


def duration(seconds: float) -> str:
    """In the one or two units that suit it: `40 ms`, `2.5 s`, `42 s`, `3 min 5 s`, `2 h 10 min`."""
    if seconds < 0.95:
        return f"{math.ceil(1000 * seconds)} ms"
    if seconds < 59.5:
        return f"{seconds:.{int(seconds < 9.95)}f} s"
    if seconds < 3599.5:
        return "{} min {} s".format(*divmod(round(seconds), 60))
    return "{} h {} min".format(*divmod(round(seconds / 60), 60))


def score_text(trial: TrialResult) -> str:
    """Such as `0.7300`, and `~0.7300` on a sample."""
    return "~" * bool(trial.sample_rows) + number(trial.score)


def as_final(trial: TrialResult, text: str) -> str:
    """In brackets, unless the trial has completed."""
    return text if not text or trial.state == TrialState.COMPLETED else f"({text})"


def sample_note(trials: Iterable[TrialResult]) -> str:
    """What `~` means. It is empty unless one of these has such a score."""
    if not (sizes := sorted({trial.sample_rows for trial in trials} - {0})):
        return ""
    return f"A score with ~ is on a sample of {' or '.join(map(str, sizes))} dev rows."
