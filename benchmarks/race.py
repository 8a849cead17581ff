"""Runs one grid side by side, seed by seed: with sweep, with a shell loop, and with Ray Tune's ASHA."""

import contextlib
import itertools
import json
import os
import random
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweeps import Results
from sweeps.store.trial_folder import TrialFolder

from . import measurements, race_tables
from .gang_time import gang_time
from .measurements import measured
from .programs import SWEEP, timed
from .race_tables import ASHA, LOOP, Entry, Run

CORES = len(os.sched_getaffinity(0))
_PEERS = {LOOP: "shell_loop", ASHA: "ray_asha"}
_PEER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_BUILT_IN, _ON_SCRIPT = "sweep", "sweep over the script"


@dataclass(frozen=True)
class Race:
    """A grid, with the built-in task and the plain script that train its points."""

    name: str
    task: str
    params: dict[str, Any]
    """The task's, which the script reads too. `model` is a folder."""
    space: dict[str, list[Any]]
    """The script takes a point's values as its arguments, in this order."""
    metric: str
    """The task's name for it. The script's begins with `eval_`."""
    mode: str
    write_data: Callable[[Path], None]
    """Fills the folder `data`."""
    script: str
    """A module of `peers`."""
    python: str = sys.executable
    """The script's interpreter."""
    variants: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """Further ways to run the task, as the keys that they add. They must leave its scores as they are."""
    sweeps_script: bool = False
    """Whether sweep also runs over the script as it is, which evaluates only at its end."""

    @property
    def script_metric(self) -> str:
        return f"eval_{self.metric.removeprefix('eval_')}"

    def task_keys(self, seed: int) -> dict[str, Any]:
        return {"trainable": self.task, "params": self._params(seed) | {"data": "data", "precision": "fp32"}}

    def _params(self, seed: int) -> dict[str, Any]:
        return self.params | {"seed": 1234 + seed}

    @contextlib.contextmanager
    def folder(self, seed: int, keys: Mapping[str, Any] | None = None) -> Iterator[Path]:
        """A new one with the data and the script's `setup.json`, and with `keys` a `sweep.yaml`."""
        points = list(itertools.product(*self.space.values()))
        random.Random(seed).shuffle(points)
        setup = {"params": self._params(seed), "points": points, "cores": CORES, "mode": self.mode}
        setup |= {"metric": self.script_metric, "script": f"{__package__}.peers.{self.script}"}
        shared = {
            "space": self.space,
            "objective": {"metric": self.metric, "mode": self.mode},
            "resources": {"device": "cpu"},
            "search": {"seed": seed},
        }
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for name in ("data", "trials"):
                (folder / name).mkdir()
            self.write_data(folder / "data")
            (folder / "setup.json").write_text(json.dumps(setup))
            if keys:
                (folder / "sweep.yaml").write_text(json.dumps(shared | dict(keys)))
            yield folder


def _run_peer(race: Race, seed: int, peer: str) -> Run:
    with race.folder(seed) as folder:
        command = ["chrt", "--batch", "0", race.python, "-m", f"{__package__}.peers.{peer}"]
        seconds = timed(command, folder, _PEER_ENVIRONMENT)
        trials = [json.loads(file.read_bytes()) for file in (folder / "trials").iterdir()]
    assert len(trials) == len(list(itertools.product(*race.space.values()))), trials
    return {"seconds": seconds, "trials": trials}


def _sweep_run(race: Race, folder: Path, *options: str) -> Run:
    seconds = timed([*SWEEP, "run", "sweep.yaml", "--dir", "out", *options], folder)
    results = Results.load(folder / "out")
    assert not any(trial.state == "failed" for trial in results.trials), results.trials
    trials = [
        {
            "point": [trial.point[name] for name in race.space],
            "steps": last.step,
            "total": last.total,
            "score": trial.score if trial.state == "completed" else None,
        }
        for trial in results.trials
        for last in TrialFolder(trial.dir).read_reports()[0][-1:]
    ]
    return {"seconds": seconds, "trials": trials, "gang_time": gang_time(results, seconds * CORES)}


def _run_sweep(race: Race, seed: int, keys: Mapping[str, Any]) -> Run:
    with race.folder(seed, keys) as folder:
        return _sweep_run(race, folder)


def _run_and_finish(race: Race, seed: int) -> list[Run]:
    """Under the default pruning, and then with the pruned trials finished, which gives the full grid."""
    with race.folder(seed, race.task_keys(seed)) as folder:
        return [_sweep_run(race, folder), _sweep_run(race, folder, "--set", "prune=none")]


def _script_keys(race: Race) -> dict[str, Any]:
    arguments = [f"${{{name}}}" for name in race.space]
    return {
        "command": [race.python, "-m", f"{__package__}.peers.{race.script}", *arguments],
        "objective": {"metric": race.script_metric, "mode": race.mode},
    }


def _entries(race: Race, seed: int) -> list[Entry]:
    def kept(way: str, run: Callable[..., Any], *arguments: Any) -> Any:
        return measured(f"{race.name}-{way}-{seed}", run, race, seed, *arguments)

    built_in, our_grid = kept(_BUILT_IN, _run_and_finish)
    ours = {_BUILT_IN: built_in}
    ours |= {way: kept(way, _run_sweep, race.task_keys(seed) | keys) for way, keys in race.variants.items()}
    theirs = {way: kept(way, _run_peer, peer) for way, peer in _PEERS.items()}
    if race.sweeps_script:
        theirs[_ON_SCRIPT] = kept(_ON_SCRIPT, _run_sweep, _script_keys(race))
    return [
        Entry(way, seed, run, grid, race.mode)
        for runs, grid in ((theirs, theirs[LOOP]), (ours, our_grid))
        for way, run in runs.items()
    ]


def run(race: Race) -> None:
    race_tables.print_all([entry for seed in measurements.seeds for entry in _entries(race, seed)])
