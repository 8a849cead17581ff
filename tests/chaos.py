"""`make chaos`: kills drivers, ranks and launchers at random moments, and compares with a calm run."""

import argparse
import contextlib
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from sweeps import Results
from tests.support import SWEEP, isolated, mlflow_runs, processes_in, wait_until, write

WALK = """
import random, time

def walk(x, position, step):
    time.sleep(0.04)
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
import os, sys
from pathlib import Path
from walk import walk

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
COMMON = "ranks: 2\nprune: none\nobjective: {metric: loss, mode: min}\nlimits: {retries: 99}\n"
SWEEPS = {
    "function": "trainable: walk.py:train\ncheckpoint: {every: 0.2s}\nparams: {steps: 40}\n",
    "command": "command: script.py ${x} ${steps} ${trial_dir} ${trial_id}\n"
    "launcher: torchrun\nresume: ${checkpoint}\nparams: {steps: 60}\n",
}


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

    def kill(self, kind):
        """False when the sweep ended first."""
        if kind != "driver" or self.random.random() < 0.7:  # and otherwise while it starts
            wait_until(lambda: self.driver.poll() is not None or victims(self.driver, "rank"))
        time.sleep(self.random.uniform(0, 3 if kind == "driver" else 1.2))
        if self.driver.poll() is not None:
            return False
        if kind == "driver":
            self.driver.kill()
            self.driver.wait()
            wait_until(lambda: not processes_in(self.folder), seconds=30)
            self.note_finished()
            self.start()
        elif found := victims(self.driver, kind):
            with contextlib.suppress(psutil.NoSuchProcess):
                self.random.choice(found).kill()
        else:
            return self.kill(kind)
        self.kills[kind] += 1
        return True

    def note_finished(self):
        starts = self.starts()
        for trial in (
            Results.load(self.folder / "runs/s").trials
            if (self.folder / "runs/s/sweep.json").exists()
            else ()
        ):
            if trial.is_finished:
                self.finished_at.setdefault(trial.id, starts[trial.id])


def chaos(name, kinds, trials, generator, root):
    for copy in ("calm", "disturbed"):
        write(root / copy / "walk.py", WALK)
        write(root / copy / "script.py", SCRIPT)
        write(root / copy / "s.yaml", f"{COMMON}{SWEEPS[name]}space: {{x: {{int: [1, {trials}]}}}}")
    run = Disturbed(root / "disturbed", generator)
    run.start()
    try:
        assert all(run.kill(kind) for kind in generator.sample(kinds, len(kinds))), run.output.read_text()
        assert run.driver.wait() == 0, run.output.read_text()
    finally:
        run.driver.kill()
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
    print(f"{name}: survived {dict(run.kills)}, with the same {trials} scores; none ran twice.")


if __name__ == "__main__":
    from sweeps.core.telemetry import QUIET_MLFLOW

    os.environ.update(QUIET_MLFLOW)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seeded = random.Random(parser.parse_args().seed)
    scratch = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"Working in {scratch}, which is kept if something fails.", flush=True)
    chaos("function", ["driver"] * 12 + ["rank"] * 20, 40, seeded, scratch / "function")
    chaos("command", ["driver"] * 4 + ["rank"] * 7 + ["launcher"] * 7, 8, seeded, scratch / "command")
    shutil.rmtree(scratch)
