"""A LoRA sweep of SmolLM2 that is ranked by its answers, against transformers' `generate` on the export."""

import json
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sweeps import Results

from . import measurements
from .measurements import has_data, measured, print_table
from .programs import SWEEP, timed

_MOST_TOKENS, _BATCH = 64, 32
_METRIC = """
from difflib import SequenceMatcher

def score(predictions, rows):
    ratios = [SequenceMatcher(None, text, row["output"]).ratio() for text, row in zip(predictions, rows)]
    return {"similarity": sum(ratios) / len(ratios)}
"""


def _generate(folder: Path, export: str) -> dict[str, Any]:
    arguments = map(str, (folder / export, _MOST_TOKENS, _BATCH))
    command = [
        "chrt",
        "--batch",
        "0",
        sys.executable,
        "-m",
        f"{__package__}.peers.generate_script",
        *arguments,
    ]
    timed(command, folder / export, {"OMP_NUM_THREADS": "1"})
    return json.loads((folder / export / "generated.json").read_bytes())


def _measure() -> dict[str, Any]:
    """Each way has one thread, while another keeps the second core busy."""
    params = {
        "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "data": str(measurements.data / "instructions/instruction-data.json"),
        "metrics": "score.py:score",
        "max_new_tokens": _MOST_TOKENS,
    }
    keys = {
        "trainable": "causal_lm",
        "params": params | {"split": "9,1", "lora": {}, "steps": 30, "batch_size": 8, "save_model": True},
        "space": {"lr": [1e-5, 1e-4, 1e-3, 3e-3]},
        "objective": {"metric": "similarity", "mode": "max"},
    }
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        folder = Path(scratch)
        (folder / "score.py").write_text(_METRIC)
        (folder / "sweep.yaml").write_text(json.dumps(keys))
        timed([*SWEEP, "run", "sweep.yaml", "--dir", "out"], folder)
        timed([*SWEEP, "export", "out", "-o", "adapter"], folder)
        timed([*SWEEP, "export", "out", "-o", "merged", "--merge"], folder)
        results = Results.load(folder / "out")
        ours = {
            "texts": [one["text"] for one in json.loads((folder / "adapter/answers.json").read_bytes())],
            "seconds": float(re.findall(r"prompts in ([\d.]+) s", results.best.log().read_text())[-1]),
        }
        adapter, merged = pool.map(lambda export: _generate(folder, export), ("adapter", "merged"))
    return {
        "trials": [[trial.params["lr"], trial.state, trial.metrics] for trial in results.trials],
        "ways": {"the trial": ours, "`generate` on the adapter": adapter, "on the merged model": merged},
    }


def main() -> None:
    if not has_data("instructions"):
        return
    found = measured("generation", _measure)
    names = ("similarity", "exact_match", "eval_loss")
    rows = [
        [rate, state, *(f"{own.get(name, 0):.3f}" for name in names)] for rate, state, own in found["trials"]
    ]
    print_table(("lr", "state", *names), rows)
    ours = found["ways"]["the trial"]["texts"]
    rows = [
        [way, f"{one['seconds']:.1f}", f"{sum(map(str.__eq__, one['texts'], ours))} of {len(ours)}"]
        for way, one in found["ways"].items()
    ]
    print_table(("the winner's answers", "seconds", "equal to the trial's"), rows)
