"""Runs a script as a trial, attempt by attempt and without Ray, and also by hand."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from sweeps import Sweep
from sweeps.core.hardware import Hardware
from sweeps.core.messages import Noted, Order, Saved
from sweeps.core.scoring.curve import Curve, Report
from sweeps.core.scoring.objective import Objective
from tests.support import ROOT, Gang

SCRIPTS = Path(__file__).with_name("scripts")
EVAL_LOSS = Objective("eval_loss", "min")
TORCHRUN = ("-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1")


def python_of(venv):
    python = ROOT / ".venvs" / venv / "bin/python" if venv else Path(sys.executable)
    if not python.exists():
        pytest.skip("needs the venv that `make test-all` installs")
    return str(python)


def copy_scripts():
    shutil.copytree(SCRIPTS, ".", dirs_exist_ok=True)


def by_hand(*command):
    """The `result.json` that it writes into the folder `hand`."""
    env = os.environ | {"OMP_NUM_THREADS": "1", "DS_ACCELERATOR": "cpu", "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return json.loads(Path("hand/result.json").read_text())


def starts_of(trial, node=0):
    return len(re.findall(r"^\$ ", (trial.dir / f"launcher-{node}.log").read_text(), re.MULTILINE))


@dataclass
class ScriptTrial:
    """Keeps the curve between attempts, as the driver does."""

    command: list
    objective: Objective = EVAL_LOSS
    keys: dict = field(default_factory=dict)
    gang: dict = field(default_factory=dict)

    def __post_init__(self):
        copy_scripts()
        sweep = Sweep(command=self.command, objective=self.objective.to_json(), **self.keys)
        self.job = sweep._plan(Hardware(({"CPU": 2},)), None, True).trainable.entry()
        self.dir, self.saved, self.reports, self.notes = Path("trial").absolute(), [], [], []

    @property
    def curve(self):
        curve = Curve(self.objective)
        for report in self.reports:
            curve.add(report)
        return curve

    def attempt(self, *orders, **assignment):
        self.reports = list(self.saved)
        with Gang(self.job, self.keys.get("ranks", 1), ".", **self.gang) as gang:
            outcome = gang.run(curve=self.curve, dir=self.dir, orders=orders, **assignment)
        for event in outcome.events:
            if isinstance(event, Report):
                self.reports.append(event)
            elif isinstance(event, Saved):
                self.saved = list(self.reports)
            elif isinstance(event, Noted):
                self.notes.append(event.text)
        return outcome

    def finish(self, **assignment):
        ended = self.attempt(**assignment).ended
        assert not (ended.error or ended.stopped), ended.error or ended.unusable_checkpoint

    def pause(self, after_rungs):
        """The step at which it was saved."""
        outcome = self.attempt(*[Order.CONTINUE] * (after_rungs - 1), Order.PAUSE)
        assert outcome.ended.stopped and outcome.of(Saved), (outcome.ended, self.notes)
        assert not list(self.dir.glob("output/result.json"))
        return outcome.of(Saved)[-1].step

    @property
    def result(self):
        return json.loads((self.dir / "output/result.json").read_text())

    def series(self, metric):
        return [(one.step, one.metrics[metric]) for one in self.reports if metric in one.metrics]
