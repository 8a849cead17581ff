"""What each of our levers gives on the `demo` grid: one is switched off at a time, with the first seed."""

from .contestants import run_ours
from .measurements import measured, print_table
from .race import AUTO, standing


def main() -> None:
    runs = {
        "none": measured("auto-0", run_ours, 0, [AUTO]),
        "`parallel: auto`": measured("tp2-0", run_ours, 0, []),
        "pausing, so that trials are only stopped": measured(
            "no-pause", run_ours, 0, [AUTO, "checkpoint.max_disk=0"]
        ),
        "pruning": measured("no-pruning", run_ours, 0, [AUTO, "prune=none"]),
        "warm gangs": measured("cold", run_ours, 0, [AUTO], is_cold=True),
    }
    rows = (
        [name, f"{run['seconds']:.1f}", f"{run['rank_seconds']:.0f}", standing(run, 0)[0]]
        for name, run in runs.items()
    )
    print_table(("switched off", "seconds", "rank-seconds", "pick's place"), rows)
