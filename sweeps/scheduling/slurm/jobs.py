"""Slurm's commands: submitting a sweep's job, finding it again from the sweep folder, and ending it."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from ...core.durability import read_json, write_json
from ...core.errors import InputError, Problem
from ...file.settings import Slurm
from ...store.folder import SweepFolder

_OVER = ("COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "PREEMPTED", "OUT_OF_MEMORY")
POLL_SECONDS = 3
"""Between two questions to the controller, which all of a cluster's users share."""


@dataclass(frozen=True)
class SlurmJob:
    """A sweep's job, as `squeue` shows it."""

    id: str
    state: str
    """Slurm's word, such as PENDING or RUNNING."""
    where: str
    """Its nodes, or why it waits."""

    def __str__(self) -> str:
        return f"Slurm job {self.id} is {self.state.lower()}: {self.where}"


def _call(*command: str, fix: str = "", input: str | None = None) -> str:
    """Raises InputError."""
    try:
        done = subprocess.run(command, input=input, capture_output=True, text=True, errors="surrogateescape")
    except FileNotFoundError:
        cause = f"there is no `{command[0]}` on this machine"
        raise InputError(Problem(cause, "Do this on a login node of the cluster.")) from None
    if done.returncode:
        raise InputError(Problem(done.stderr.strip().rstrip(".") or f"{command[0]} failed", fix))
    return done.stdout


def cpus_of(asked: Slurm) -> int | None:
    """The cores to ask for on each node.

    By default they are those that go with the GPUs on the partition's nodes, since Slurm's own default is
    one.
    """
    if asked.cpus_per_node or not asked.gpus_per_node:
        return asked.cpus_per_node
    shares = []
    with contextlib.suppress(InputError):
        for line in _call("sinfo", "--noheader", "--Node", "--exact", "--format=%P %c %G").splitlines():
            partition, cores, generic = line.split(maxsplit=2)
            names = (asked.partition or "").split(",")
            is_ours = partition.rstrip("*") in names if asked.partition else partition.endswith("*")
            gpus = sum(map(int, re.findall(r"(?:^|,)gpu:(?:[^:,(]+:)?(\d+)(?=$|[,(])", generic)))
            if is_ours and gpus >= asked.gpus_per_node:
                shares.append(max(1, int(cores) * asked.gpus_per_node // gpus))
    return min(shares, default=None)


def submit(script: str, name: str, folder: SweepFolder, note: Callable[[str], None]) -> str:
    """Submits a batch script, and returns its job's id.

    Raises InputError, also when the folder has a job or a run already.
    """
    _refuse_a_second_job(folder)  # a running one holds the lock, and is better named by Slurm
    with folder.locked(note, is_brief=True):
        _refuse_a_second_job(folder)
        answer = _call("sbatch", "--parsable", input=script, fix="Correct the keys under `slurm`.")
        job_id = answer.split()[-1].partition(";")[0]
        with folder.writing():
            write_json(folder.slurm_job, {"id": job_id, "name": name, "user": os.getuid()})
    return job_id


def _refuse_a_second_job(folder: SweepFolder) -> None:
    if job := job_of(folder):
        raise InputError(Problem(f"{folder.shown} is in use. {job}", "Wait for it, or use `sweep stop`."))


def job_of(folder: SweepFolder) -> SlurmJob | None:
    """The job last submitted for this folder, unless it has ended or this machine has no Slurm.

    Raises InputError if Slurm gives no answer, since the job may well be there.
    """
    if not (submitted := read_json(folder.slurm_job)) or not shutil.which("squeue"):
        return None
    try:
        listed = _call("squeue", "--noheader", f"--jobs={submitted['id']}", "--format=%U|%T|%R|%j")
    except InputError as error:
        if "Invalid job id" in (said := error.problems[0].cause):  # it ended, and Slurm has forgotten it
            return None
        cause = f"Slurm cannot tell whether job {submitted['id']} has ended: {said}"
        fix = f"Try again when `squeue` works. If the job is surely over, delete {folder.slurm_job}."
        raise InputError(Problem(cause, fix)) from None
    for user, state, where, name in (line.split("|", 3) for line in listed.splitlines()):
        is_ours = (user, name) == (str(submitted.get("user", os.getuid())), submitted["name"])
        if is_ours and state not in _OVER:  # ids are reused
            return SlurmJob(submitted["id"], state, where.strip("()"))
    return None


def is_running_or_queued(folder: SweepFolder) -> bool:
    """Whether a sweep runs or waits for a requeue. It is for a loop, and waits before it asks Slurm."""
    if folder.is_locked():
        return True
    time.sleep(POLL_SECONDS)
    return job_of(folder) is not None


def cancel(job: SlurmJob) -> None:
    """Cancels a job. One that runs is told through its driver alone, so that even a script can save first."""
    with contextlib.suppress(InputError):  # it may have ended meanwhile
        _call("scancel", *("--batch", "--signal=TERM") * (job.state == "RUNNING"), job.id)


def requeue_own() -> None:
    _call("scontrol", "requeue", os.environ["SLURM_JOB_ID"], fix="Submit the sweep again to go on.")
