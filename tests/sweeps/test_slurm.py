"""`sweep submit` on a real Slurm."""

import contextlib
import json
import re
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from sweeps import Results
from tests.support import SWEEP, mlflow_runs, wait_until, write

from .slurm_cluster import Slurm

pytestmark = pytest.mark.heavy

TRAIN = """
import json, os, time
from pathlib import Path

def train(trial):
    import torch
    torch.distributed.init_process_group("gloo")
    saved = trial.restore_dir and trial.restore_dir / str(trial.rank)
    first, weight = json.loads(saved.read_text()) if saved else (0, 0)
    (trial.dir / f"env-{trial.rank}").write_text(json.dumps(dict(os.environ)))
    print("from step", first)
    for step in range(first + 1, 1001):
        total = torch.tensor(trial.rank + 1.0)
        torch.distributed.all_reduce(total)
        weight += total.item() * trial.params["x"]
        time.sleep(0.5 * Path("slow").exists())
        save = lambda folder: (folder / str(trial.rank)).write_text(json.dumps([step, weight]))
        trial.report({"loss": weight}, step, 1000, save if trial.params.get("saves", True) else None)
"""


@pytest.fixture(scope="module")
def daemons():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, contextlib.ExitStack() as stack:
        Path(folder).chmod(0o755)
        yield Slurm(stack, Path(folder))


@pytest.fixture
def slurm(daemons):
    yield daemons
    daemons.end_jobs()


class Job:
    def __init__(self, slurm, keys, name="s", *options):
        write("train.py", TRAIN)
        write(
            f"{name}.yaml",
            f"trainable: train.py:train\nobjective: {{metric: loss, mode: min}}\nprune: none\n{keys}",
        )
        done = slurm.run(SWEEP, "submit", f"{name}.yaml", *options)
        assert done.returncode == 0, done.stderr
        self.slurm, self.dir, self.id = slurm, Path("runs", name), re.search(r"job (\d+)", done.stdout)[1]
        self.log = self.dir / f"slurm-{self.id}.log"

    def starts(self):
        logs = sorted(self.dir.glob("trials/*/rank-0.log"))
        return [int(step) for log in logs for step in re.findall(r"from step (\d+)", log.read_text())]

    def reports(self):
        return sum(file.read_bytes().count(b"\n") for file in self.dir.glob("trials/*/metrics.jsonl"))

    def wait_for_start(self, number):
        """Until a trial is a few steps into that start of the sweep."""
        wait_until(
            lambda: len(self.starts()) >= number or time.sleep(0.5) or not self.slurm.state(self.id), 400
        )
        assert len(self.starts()) == number, self.log.read_text()
        before = self.reports()
        wait_until(lambda: self.reports() >= before + 3)

    def wait_for_end(self):
        wait_until(lambda: time.sleep(1) or not self.slurm.state(self.id), 400)
        wait_until(lambda: not self.processes(), 10)
        return Results.load(self.dir)

    def processes(self):
        marks = {"SLURM_JOB_ID": self.id, **self.slurm.env}.items()
        return [
            one for one in psutil.process_iter(["environ"]) if marks <= (one.info["environ"] or {}).items()
        ]

    def environments(self):
        return [json.loads(file.read_text()) for file in sorted(self.dir.glob("trials/*/env-*"))]


def statuses(results):
    _, parent, children = mlflow_runs(results)
    return [run.info.status for run in (parent, *children.values())]


def test_a_gang_across_two_nodes_is_requeued_cancelled_and_stopped_and_ends_with_the_right_scores(slurm):
    keys = "ranks: 4\nspace: {x: [1, 2]}\nslurm: {nodes: 2, gpus_per_node: 2, time: 1h, partition: gpu}"
    Path("slow").touch()
    job = Job(slurm, keys)
    job.wait_for_start(1)
    places = sorted((env["SLURMD_NODENAME"], env["CUDA_VISIBLE_DEVICES"]) for env in job.environments())
    assert (places, "SLURM_NTASKS" in job.environments()[3]) == (
        [("n1", "0,1")] * 2 + [("n2", "0,1")] * 2,
        False,
    )
    shown = slurm.run(SWEEP, "results", job.dir)
    assert (f"job {job.id} is running" in shown.stderr, "running" in shown.stdout) == (True, True)
    assert "is in use" in slurm.run(SWEEP, "submit", "s.yaml").stderr

    slurm.run("scancel", "--batch", "--signal=USR2", job.id)  # as ahead of the time limit
    job.wait_for_start(2)
    slurm.run("scontrol", "requeue", job.id)  # as at a preemption
    job.wait_for_start(3)
    slurm.run("scancel", job.id)
    assert statuses(job.wait_for_end()) == ["KILLED"] * 2

    job = Job(slurm, keys)
    job.wait_for_start(4)
    assert slurm.run(SWEEP, "stop", job.dir).stdout.startswith("Stopped")
    assert statuses(job.wait_for_end()) == ["KILLED"] * 2

    Path("slow").unlink()
    results = Job(slurm, keys).wait_for_end()
    assert [trial.score for trial in results.trials] == [10_000, 20_000]
    assert statuses(results) == ["FINISHED"] * 3
    assert len(set(job.starts())) == 5, job.starts()  # each of the four stops saved
    assert "Traceback" not in "".join(log.read_text() for log in job.dir.glob("slurm-*.log"))


def test_two_jobs_share_their_nodes_with_gpus_and_tokens_of_their_own(slurm):
    keys = "ranks: 2\nparams: {x: 1}\nslurm: {nodes: 2, gpus_per_node: 1}"
    Path("slow").touch()
    jobs = [Job(slurm, keys, name) for name in ("a", "b")]
    for job in jobs:
        job.wait_for_start(1)
    first, second = (job.environments()[1] for job in jobs)
    assert {first["CUDA_VISIBLE_DEVICES"], second["CUDA_VISIBLE_DEVICES"]} == {"0", "1"}
    assert first["RAY_AUTH_TOKEN"] != second["RAY_AUTH_TOKEN"]
    assert slurm.run(SWEEP, "stop", jobs[0].dir).returncode == 0
    Path("slow").unlink()
    assert (jobs[1].wait_for_end().best.score, jobs[1].starts()) == (3000, [0])


def test_at_its_real_time_limit_a_job_on_one_node_saves_and_goes_on_unless_it_gets_nowhere(slurm):
    Path("slow").touch()
    asked = "slurm: {gpus_per_node: 1, time: '0:02:00'}"
    saving, futile = (
        Job(slurm, f"params: {{x: 1, saves: {one}}}\n{asked}", one) for one in ("true", "false")
    )
    saving.wait_for_start(2)
    futile.wait_for_end()
    Path("slow").unlink()
    assert (saving.wait_for_end().best.score, saving.starts()[1] > 0) == (1000, True)
    assert "so it is not requeued" in futile.log.read_text()


def test_a_job_that_waits_is_shown_and_stopped_and_one_that_slurm_refuses_says_why(slurm):
    job = Job(slurm, "slurm: {options: [--hold]}")
    assert f"no results yet. Slurm job {job.id} is pending" in slurm.run(SWEEP, "results", job.dir).stderr
    assert (slurm.run(SWEEP, "stop", job.dir).returncode, slurm.state(job.id)) == (0, "")
    done = slurm.run(SWEEP, "submit", "s.yaml", "--set", "slurm.partition=none")
    assert (done.returncode, "invalid partition" in done.stderr) == (2, True)
