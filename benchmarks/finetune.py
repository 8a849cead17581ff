"""A grid on a real pretrained model, side by side with three other ways to run it, over three seeds."""

import csv
import itertools
import json
import os
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from huggingface_hub import snapshot_download

from sweeps import Results
from sweeps.store.trial_folder import TrialFolder

from . import measurements
from .contestants import SWEEP
from .measurements import measured, print_table
from .programs import timed

SEEDS = range(3)
_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_MODEL_FILES = ["config.json", "model.safetensors", "tokenizer*", "vocab.txt", "special_tokens_map.json"]
_SPACE = {"lr": [1e-4, 3e-4, 6e-4], "batch_size": [32, 16], "epochs": [3, 5, 8]}
_ROWS_OF_A_CLASS, _DEV_ROWS = 8, 640
"""With these, a full grid has about 13 minutes of training on 2 cores."""
_PEER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_PEERS = {
    "shell_loop": "a shell loop over a Trainer script",
    "hyperparameter_search": "`Trainer.hyperparameter_search` with Optuna",
    "ray_asha": "Ray Tune with `reuse_actors` and ASHA",
}

Run = dict[str, Any]
"""Its `seconds`, and its `trials`: each with its `point`, its `steps` of a `total`, and its last `score`."""


def _first_of_each_class(rows: list[list[str]]) -> Iterator[list[str]]:
    seen = Counter[str]()
    for text, label in rows:
        seen[label] += 1
        if seen[label] <= _ROWS_OF_A_CLASS:
            yield [text, label]


def _write_part(file: Path, choose: Callable[[list[list[str]]], Iterable[list[str]]]) -> None:
    """The chosen rows of Banking77's file of that name."""
    with (measurements.data / "banking77" / file.name).open(encoding="utf-8", newline="") as whole:
        header, *rows = csv.reader(whole, delimiter="\t")
    with file.open("w", encoding="utf-8", newline="") as part:
        csv.writer(part, delimiter="\t", lineterminator="\n").writerows([header, *choose(rows)])


def _write_data(folder: Path) -> None:
    folder.mkdir()
    _write_part(folder / "train.tsv", _first_of_each_class)
    _write_part(folder / "dev.tsv", lambda rows: random.Random(0).sample(rows, _DEV_ROWS))


def _params(seed: int) -> dict[str, Any]:
    model = snapshot_download(_MODEL, allow_patterns=_MODEL_FILES)
    return {"model": model, "seed": 1234 + seed, "max_length": 64, "eval_batch_size": 64}


def _set_up_script(folder: Path, seed: int) -> int:
    """Writes what the Trainer script reads. Returns the number of points."""
    points = list(itertools.product(*_SPACE.values()))
    random.Random(seed).shuffle(points)
    _write_data(folder / "data")
    (folder / "trials").mkdir()
    setup = _params(seed) | {"points": points, "cores": len(os.sched_getaffinity(0))}
    (folder / "setup.json").write_text(json.dumps(setup))
    return len(points)


def run_peer(name: str, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        points = _set_up_script(folder, seed)
        command = ["chrt", "--batch", "0", sys.executable, "-m", f"benchmarks.finetune_peers.{name}"]
        seconds = timed(command, folder, _PEER_ENVIRONMENT)
        trials = [json.loads(file.read_bytes()) for file in (folder / "trials").iterdir()]
    assert len(trials) == points, trials
    return {"seconds": seconds, "trials": trials}


def _sweep_run(folder: Path, *options: str) -> Run:
    seconds = timed([*SWEEP, "run", "sweep.yaml", "--dir", "out", *options], folder)
    trials = [
        {"point": list(trial.point.values()), "steps": last.step, "total": last.total, "score": trial.score}
        for trial in Results.load(folder / "out").trials
        for last in TrialFolder(trial.dir).read_reports()[0][-1:]
    ]
    return {"seconds": seconds, "trials": trials}


def set_up_ours(folder: Path, seed: int) -> None:
    """Writes the data and `sweep.yaml`."""
    keys = {
        "trainable": "pair_classification",
        "params": _params(seed) | {"data": "data"},
        "space": _SPACE,
        "objective": {"metric": "accuracy", "mode": "max"},
        "resources": {"device": "cpu"},
        "search": {"seed": seed},
    }
    _write_data(folder / "data")
    (folder / "sweep.yaml").write_text(json.dumps(keys))


def run_ours(seed: int) -> list[Run]:
    """Under the default pruning, and then with the pruned trials finished, which gives the full grid."""
    with tempfile.TemporaryDirectory() as scratch:
        set_up_ours(folder := Path(scratch), seed)
        return [_sweep_run(folder), _sweep_run(folder, "--set", "prune=none")]


def run_ours_on_script(seed: int) -> Run:
    """Over the shell loop's script as it is, which evaluates only at its end."""
    keys = {
        "command": f"python -m {__package__}.finetune_peers.script ${{lr}} ${{batch_size}} ${{epochs}}",
        "space": _SPACE,
        "objective": {"metric": "eval_accuracy", "mode": "max"},
        "resources": {"device": "cpu"},
        "search": {"seed": seed},
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _set_up_script(folder, seed)
        (folder / "sweep.yaml").write_text(json.dumps(keys))
        return _sweep_run(folder)


def _scores(run: Run) -> dict[tuple[float, ...], float]:
    """Of the trials that ran to their end."""
    return {tuple(one["point"]): one["score"] for one in run["trials"] if one["steps"] == one["total"]}


def _standing(run: Run, full: Run) -> tuple[int, float, float]:
    """Of its pick in the `full` grid: the place, the score, and how far that is behind the best."""
    scores, grid = _scores(run), _scores(full)
    score = grid[max(scores, key=scores.__getitem__)]
    return 1 + sum(other > score for other in grid.values()), score, max(grid.values()) - score


def _row(label: str, seed: int, run: Run, full: Run, loop_seconds: float) -> list[object]:
    steps, total = (sum(one[key] for one in run["trials"]) for key in ("steps", "total"))
    place, score, gap = _standing(run, full)
    times = [f"{run['seconds']:.0f}", f"{loop_seconds / run['seconds']:.2f}"]
    return [seed, label, *times, f"{steps / total:.0%}", place, f"{score:.3f}", f"{gap:.3f}"]


def _seed_noise(grids: list[Run]) -> float:
    """The standard deviation between seeds of the setting that is best on average."""
    scores = list(map(_scores, grids))
    best = max(scores[0], key=lambda point: fmean(own[point] for own in scores))
    return stdev(own[best] for own in scores)


def main() -> None:
    if not (measurements.data / "banking77").is_dir():
        print(f"There is no {measurements.data / 'banking77'}.")
        return
    rows, their_grids, our_grids = [], [], []
    for seed in SEEDS:
        ours, full = measured(f"finetune-ours-{seed}", run_ours, seed)
        peers = {name: measured(f"finetune-{name}-{seed}", run_peer, name, seed) for name in _PEERS}
        loop = peers["shell_loop"]
        rows += [_row(_PEERS[name], seed, run, loop, loop["seconds"]) for name, run in peers.items()]
        on_script = measured(f"finetune-script-{seed}", run_ours_on_script, seed)
        rows.append(_row("sweep over that Trainer script", seed, on_script, loop, loop["seconds"]))
        rows.append(_row("sweep", seed, ours, full, loop["seconds"]))
        their_grids.append(loop)
        our_grids.append(full)
    headers = (
        "seed",
        "way",
        "seconds",
        "speed",
        "steps trained",
        "pick's place",
        "its score",
        "behind the best",
    )
    print_table(headers, rows)
    theirs, own = _seed_noise(their_grids), _seed_noise(our_grids)
    print(f"\nSeed noise is {theirs:.4f} for the peers, {own:.4f} for sweep.")
