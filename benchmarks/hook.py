"""What the Trainer hook adds to a step: in one trial, it is switched on and off every 10 steps.

Whole runs with and without it differ far more by chance than by the hook.
"""

import json
import tempfile
from pathlib import Path
from statistics import fmean, median

from sweeps import Results

from .measurements import measured, print_table
from .programs import SWEEP, timed

_TURNS = 3
_TINY, _LIKE_MINILM = (1, 16, 4000), (6, 384, 60)
"""Layers, width and steps. The first shows the cost, which the noise of the second would hide."""


def _run(sizes: tuple[int, ...]) -> dict[str, list[float]]:
    """The milliseconds of each step, with the hook `on` and `off`."""
    keys = {
        "command": ["python", "-m", f"{__package__}.hook_script", "${trial_dir}", *sizes],
        "objective": {"metric": "loss", "mode": "min"},
        "resources": {"device": "cpu"},
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "sweep.yaml").write_text(json.dumps(keys))
        timed([*SWEEP, "run", "sweep.yaml", "--dir", "out"], folder)
        (trial,) = Results.load(folder / "out").trials
        times: dict[str, list[float]] = json.loads((trial.dir / "output/times.json").read_bytes())
    return times


def main() -> None:
    runs = [measured(f"hook-tiny-{turn}", _run, _TINY) for turn in range(_TURNS)]
    step = median(measured("hook-minilm", _run, _LIKE_MINILM)["off"])
    rows = []
    for name, average in (("median", median), ("mean", fmean)):
        added = sorted(average(run["on"]) - average(run["off"]) for run in runs)
        tiny, middle = median(average(run["off"]) for run in runs), median(added)
        shown = f"{middle:.2f} ({added[0]:.2f} to {added[-1]:.2f})"
        rows.append(
            [name, shown, f"{middle / tiny:.1%} of {tiny:.1f} ms", f"{middle / step:.2%} of {step:.0f} ms"]
        )
    print_table(("step", "ms added (range)", "of a tiny model's step", "of a step at MiniLM's size"), rows)
