"""What the Trainer hook adds to a step: the same script under `hooks: none` and `hooks: auto`, in turns."""

import json
import tempfile
from pathlib import Path
from statistics import median

from sweeps import Results

from .contestants import SWEEP
from .measurements import measured, print_table
from .programs import timed

_TURNS = 3
_MODELS = {"1 layer of width 16": (1, 16, 3000), "MiniLM's size": (6, 384, 100)}
"""Layers, width and steps. The first shows the cost itself, which the noise of the second hides."""


def _run(hooks: str, sizes: tuple[int, ...]) -> dict[str, float]:
    keys = {
        "command": ["python", "-m", f"{__package__}.hook_script", "${trial_dir}", *sizes],
        "hooks": hooks,
        "objective": {"metric": "loss", "mode": "min"},
        "resources": {"device": "cpu"},
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "sweep.yaml").write_text(json.dumps(keys))
        timed([*SWEEP, "run", "sweep.yaml", "--dir", "out"], folder)
        (trial,) = Results.load(folder / "out").trials
        times: dict[str, float] = json.loads((trial.dir / "output/times.json").read_bytes())
    return times


def main() -> None:
    rows = []
    for name, sizes in _MODELS.items():
        runs: dict[str, list[dict[str, float]]] = {"none": [], "auto": []}
        for turn in range(_TURNS):
            for hooks, own in runs.items():
                own.append(measured(f"hook-{sizes[1]}-{hooks}-{turn}", _run, hooks, sizes))
        for kind in ("median", "mean"):
            alone, hooked = ([1000 * one[kind] for one in own] for own in runs.values())
            added = median(hooked) - median(alone)
            shown = [f"{median(own):.2f} ({min(own):.2f} to {max(own):.2f})" for own in (alone, hooked)]
            rows.append([name, kind, *shown, f"{added:.2f}", f"{added / median(alone):.1%}"])
    print_table(("model", "step", "ms without", "ms with", "ms added", "share"), rows)
