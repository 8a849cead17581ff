"""What people look at: the terminal's views, the report and MLflow's UI. All of it only reads results."""

from .mlflow_ui import serve
from .plan import print_plan, print_replay
from .progress import Progress, watch_sweep
from .ranking import print_csv, print_next_steps, print_ranking
from .terminal import console, harmless
from .verdict import print_verdict

__all__ = [
    "Progress",
    "console",
    "harmless",
    "print_csv",
    "print_next_steps",
    "print_plan",
    "print_ranking",
    "print_replay",
    "print_verdict",
    "serve",
    "watch_sweep",
]
