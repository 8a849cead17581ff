"""Runs the `demo` grid one way for one seed, in a process of its own, and times it."""

import dataclasses
import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from search_spaces.identity import point_name
from sweeps import Results, Sweep
from sweeps.core.own_packages import ROOT
from sweeps.scheduling import cluster

from .baselines.job import ENVIRONMENT
from .programs import timed

SWEEP = [sys.executable, "-c", "from sweeps.cli import main; main()"]


def _seeded(seed: int) -> list[str]:
    return [f"params.seed={1234 + seed}", f"search.seed={seed}"]


def write_jobs(folder: Path, seed: int, options: Sequence[str] = (), profile: str = "demo") -> dict[str, str]:
    """Tokenises, and writes a file for each point. Returns the points' names by job."""
    sweep = Sweep.from_file("afqmc.yaml", profile, [*_seeded(seed), *options])
    plan = sweep._plan(cluster.find_hardware(), None, to_run=True)
    for number, trial in enumerate(plan.trials):
        prepared = plan.prepare(trial, folder / "cache")
        job = {
            "id": trial.id,
            "task": plan.settings.trainable,
            "params": trial.params,
            "inputs": prepared.inputs,
            "layout": dataclasses.asdict(trial.layout),
            "ranks": trial.ranks,
            "objective": plan.objective.to_json(),
            "seed": seed,
            "dir": str(folder / trial.id),
        }
        (folder / f"job-{number:02}.json").write_text(json.dumps(job))
    return {f"job-{number:02}": point_name(trial.point) for number, trial in enumerate(plan.trials)}


def run_baseline(name: str, seed: int, options: Sequence[str] = ()) -> dict[str, Any]:
    """Its tokenising is not timed, though ours is."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        names = write_jobs(folder, seed, options)
        seconds = timed([sys.executable, "-m", f"benchmarks.baselines.{name}", scratch], folder, ENVIRONMENT)
        outcome = json.loads((folder / "outcome.json").read_bytes())
    scores = {names[job]: score for job, score in outcome["scores"].items()}
    return outcome | {"seconds": seconds, "scores": scores}


def run_ours(*arguments: Any, **keywords: Any) -> dict[str, Any]:
    """`run_in` a fresh folder."""
    with tempfile.TemporaryDirectory() as scratch:
        return run_in(Path(scratch), *arguments, **keywords)


def run_in(
    folder: Path,
    seed: int,
    options: Sequence[str],
    profile: str = "demo",
    is_cold: bool = False,
    root: Path = ROOT,
) -> dict[str, Any]:
    """Times the whole command, from Python's start to the last write to MLflow. `root` has the code."""
    settings = [word for option in (*_seeded(seed), *options) for word in ("--set", option)]
    program = [sys.executable, "-m", "benchmarks.cold_gangs"] if is_cold else SWEEP
    command = [*program, "run", "afqmc.yaml", "--profile", profile, "--dir", "out", *settings]
    seconds = timed(command, folder, {"PYTHONPATH": str(root)})
    results = Results.load(folder / "out")
    return {
        "seconds": seconds,
        "rank_seconds": sum(trial.seconds * trial._ranks for trial in results.trials),
        "scores": {trial.name: trial.score for trial in results.trials if trial.state == "completed"},
        "gang_starts": (results.dir / "driver.log").read_text().count("is_warm=False"),
        "trials": [
            [trial.name, trial.outcome, trial.score, trial.metrics.get("accuracy")]
            for trial in results.trials
        ],
    }
