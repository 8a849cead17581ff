"""`make chaos`: kills and signals processes, fills the disk and damages files, and compares with a calm run.

It needs the right to make network and mount namespaces.
"""

import argparse
import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from sweeps import InputError, Results
from tests.damage import WAYS, damage
from tests.support import SWEEP, isolated, mlflow_runs, processes_in, wait_until, write

WALK = """
import os, random, time

def walk(x, position, step):
    time.sleep(0.04 * os.path.exists("slow"))
    return 0.9 * position + x + random.Random(f"{x} {step}").random()

def train(trial):
    saved = trial.restore_dir and (trial.restore_dir / str(trial.rank)).read_text().split()
    done, position = (int(saved[0]), float(saved[1])) if saved else (0, 0.0)
    if trial.rank == 0:
        print(trial.id, file=open("starts", "a"), flush=True)
    for step in range(done + 1, trial.params["steps"] + 1):
        position = walk(trial.params["x"], position, step)
        save = lambda folder: (folder / str(trial.rank)).write_text(f"{step} {position!r}")
        trial.report({"loss": position}, step, trial.params["steps"], save)
"""
SCRIPT = """
import os, signal, sys
from pathlib import Path
from walk import walk

signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
x, steps, out, name = int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]), sys.argv[4]
done, position = map(float, Path(sys.argv[5]).read_text().split()) if sys.argv[5:] else (0, 0.0)
if os.environ["RANK"] == "0":
    print(name, file=open("starts", "a"), flush=True)
for step in range(int(done) + 1, steps + 1):
    position = walk(x, position, step)
    if os.environ["RANK"] == "0":
        print(f"step {step}/{steps} loss {position!r}")
        if step % 5 == 0 and step < steps:
            (out / "draft").write_text(f"{step} {position!r}")
            (out / "draft").replace(out / f"checkpoint-{step}")
"""
COMMON = "ranks: 2\nprune: none\nobjective: {metric: loss, mode: min}\nlimits: {retries: 99, free_disk: 0}\n"
SWEEPS = {
    "function": "trainable: walk.py:train\ncheckpoint: {every: 0.2s}\nparams: {steps: 40}\n",
    "command": "command: script.py ${x} ${steps} ${trial_dir} ${trial_id}\n"
    "launcher: torchrun\nresume: ${checkpoint}\nparams: {steps: 60}\n",
}
FAULTS = {
    "function": {"driver": 10, "rank": 70, "signal": 10, "disk": 6, "damage": 24},
    "command": {"driver": 4, "rank": 28, "launcher": 28, "signal": 8, "disk": 4, "damage": 8},
}
TRIALS = {"function": 150, "command": 30}
"""Enough to outlast the faults."""
DAMAGED = (
    "sweep.*",
    "study.journal",
    "mlflow/*.*",
    "trials/*/*.*",
    "trials/*/metrics.jsonl",
    "trials/*/checkpoints/*/*",
)
"""Not a script's own checkpoints, which only the script can check."""


def command_line(process):
    with contextlib.suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def victims(driver, kind):
    """Among the driver's own descendants."""
    marks = ("gangs.rank_process", "script.py") if kind == "rank" else ("torch.distributed.run",)
    with contextlib.suppress(psutil.Error):
        lines = {
            process: command_line(process) for process in psutil.Process(driver.pid).children(recursive=True)
        }
        return [
            one
            for one, line in lines.items()
            if any(mark in line for mark in marks) and "subreaper.py" not in line
        ]
    return []


class Disturbed:
    def __init__(self, folder, generator):
        self.folder, self.random, self.kills = folder, generator, Counter()
        self.output = folder / "output.log"
        self.finished_at = {}
        """For each trial that was seen finished, how often it had been started by then."""

    def start(self):
        with self.output.open("w") as output:
            command = isolated(SWEEP, "run", "s.yaml")
            self.driver = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)

    def starts(self):
        return Counter(file.read_text().split()) if (file := self.folder / "starts").exists() else Counter()

    def disturb(self, kind):
        if kind not in ("driver", "signal") or self.random.random() < 0.7:  # and otherwise while it starts
            wait_until(lambda: self.driver.poll() is not None or victims(self.driver, "rank"))
        time.sleep(self.random.uniform(0, 3 if kind in ("driver", "signal") else 1.2))
        assert self.driver.poll() is None, self.output.read_text()
        if kind not in ("rank", "launcher"):
            self.end_run(kind)
            self.start()
        elif found := victims(self.driver, kind):
            with contextlib.suppress(psutil.NoSuchProcess):
                self.random.choice(found).kill()
        else:
            self.disturb(kind)
            return
        self.kills[kind] += 1

    def end_run(self, kind):
        ballast = self.folder / "runs/ballast"
        if kind == "signal":
            driver, number = (
                psutil.Process(self.driver.pid),
                self.random.choice([signal.SIGTERM, signal.SIGHUP]),
            )
            for process in [driver, *driver.children(recursive=True)][:: self.random.choice([1, -1])]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
        elif kind == "disk":
            with ballast.open("wb", buffering=0) as file:
                for _ in range(2000):  # again and again, since the sweep frees a little
                    with contextlib.suppress(OSError):
                        while file.write(bytes(2**20)):
                            pass
                    time.sleep(0.05 * (self.driver.poll() is None))
        else:
            self.driver.kill()
        status, said = self.driver.wait(120), self.output.read_text()
        assert "Traceback" not in said and (kind != "disk" or (status, "the disk of" in said) == (2, True)), (
            said
        )
        ballast.unlink(missing_ok=True)
        wait_until(lambda: not processes_in(self.folder), seconds=30)
        self.note_finished()
        if kind == "damage":
            self.damage_a_file()

    def damage_a_file(self):
        found = (sorted(filter(Path.is_file, (self.folder / "runs/s").glob(pattern))) for pattern in DAMAGED)
        file, way = (
            self.random.choice(self.random.choice(list(filter(None, found)))),
            self.random.choice(WAYS),
        )
        print(f"  {file.relative_to(self.folder)} is {way}", flush=True)
        damage(file, way, self.random)
        if file.name == "study.journal":
            self.finished_at.clear()

    def note_finished(self):
        starts = self.starts()
        with contextlib.suppress(InputError):  # it has no manifest yet, or a damaged one
            for trial in (one for one in Results.load(self.folder / "runs/s").trials if one.is_finished):
                self.finished_at.setdefault(trial.id, starts[trial.id])


def chaos(name, kinds, trials, generator, root):
    for copy in ("calm", "disturbed"):
        write(root / copy / "walk.py", WALK)
        write(root / copy / "script.py", SCRIPT)
        write(root / copy / "s.yaml", f"{COMMON}{SWEEPS[name]}space: {{x: {{int: [1, {trials}]}}}}")
    (disk := root / "disturbed/runs").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", disk], check=True)
    slow = write(root / "disturbed/slow", "")
    run = Disturbed(root / "disturbed", generator)
    run.start()
    try:
        for kind in generator.sample(list(kinds), sum(kinds.values()), counts=kinds.values()):
            run.disturb(kind)
        slow.unlink()
        assert run.driver.wait() == 0, run.output.read_text()
    finally:
        run.driver.kill()
        shutil.copytree(disk, root / "runs-as-left", ignore=shutil.ignore_patterns("ballast"))
    wait_until(lambda: not processes_in(root), seconds=30)
    subprocess.run(isolated(SWEEP, "run", "s.yaml"), cwd=root / "calm", check=True, capture_output=True)
    calm, disturbed = (Results.load(root / copy / "runs/s") for copy in ("calm", "disturbed"))
    expected = {(one.id, "completed", one.score) for one in calm.trials}
    found = {(one.id, one.state, one.score) for one in disturbed.trials}
    assert found == expected, sorted(found ^ expected, key=str)
    assert all(run.starts()[trial] == count for trial, count in run.finished_at.items()), (
        "a finished trial ran again"
    )
    client, _, children = mlflow_runs(disturbed)
    assert len(children) == trials
    for child in children.values():
        steps = [point.step for point in client.get_metric_history(child.info.run_id, "loss")]
        assert (child.info.status, len(steps)) == ("FINISHED", len(set(steps)))
    print(f"{name}: survived {dict(run.kills)}, with the same {trials} scores.")
    subprocess.run(["umount", "--lazy", disk], check=True)


if __name__ == "__main__":
    from sweeps.core.quiet import QUIET_MLFLOW

    os.environ.update(QUIET_MLFLOW)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("kinds", nargs="*", default=list(FAULTS), metavar="KIND", help=", ".join(FAULTS))
    arguments = parser.parse_args()
    if not os.environ.get("CHAOS_HAS_OWN_MOUNTS"):
        command = ["unshare", "--mount", sys.executable, "-m", "tests.chaos", *sys.argv[1:]]
        os.execvpe("unshare", command, os.environ | {"CHAOS_HAS_OWN_MOUNTS": "1"})
    scratch = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"Working in {scratch}, which is kept if something fails.", flush=True)
    for name in arguments.kinds:
        chaos(name, FAULTS[name], TRIALS[name], random.Random(f"{name} {arguments.seed}"), scratch / name)
    shutil.rmtree(scratch)
