"""What people look at: the terminal's views and the report. All of it only reads results."""

from .plan import print_plan, print_replay
from .progress import Progress, watch_sweep
from .ranking import print_cleaning, print_csv, print_evaluation, print_next_steps, print_ranking
from .terminal import harmless, print_lines
from .verdict import print_verdict
from .write_up import as_html, as_latex, as_markdown

__all__ = [
    "Progress",
    "as_html",
    "as_latex",
    "as_markdown",
    "harmless",
    "print_cleaning",
    "print_csv",
    "print_evaluation",
    "print_lines",
    "print_next_steps",
    "print_plan",
    "print_ranking",
    "print_replay",
    "print_verdict",
    "watch_sweep",
]
