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
_DEFAULTS = ("SQUEUE_", "SINFO_", "SCANCEL_", "SCONTROL_")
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
    cluster: str = ""
    """Where it was sent to another than the usual one."""

    def __str__(self) -> str:
        return f"Slurm job {self.id} is {self.state.lower()}: {self.where}"


def _call(*command: str, fix: str = "", input: str | None = None) -> str:
    """Raises InputError. The user's defaults for `squeue` and its like could hide a job, so they go."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(_DEFAULTS)}
    try:
        done = subprocess.run(
            command, input=input, env=env, capture_output=True, text=True, errors="surrogateescape"
        )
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
    shares, cluster = [], _on(_option(asked, "clusters?", "M"))
    partitions = _option(asked, "partition", "p") or asked.partition
    with contextlib.suppress(InputError):
        listed = _call("sinfo", *cluster, "--noheader", "--Node", "--exact", "--format=%P %c %G %N")
        usable = _usable_cores(cluster)
        for partition, cores, generic, node in re.findall(r"(?m)^(\S+) (\d+) (\S+) ?(\S*)", listed):
            is_ours = (
                partition.rstrip("*") in partitions.split(",") if partitions else partition.endswith("*")
            )
            gpus = sum(map(int, re.findall(r"(?:^|,)gpu:(?:[^:,(]+:)?(\d+)(?=$|[,(])", generic)))
            if is_ours and gpus >= asked.gpus_per_node:
                shares.append(max(1, usable.get(node, int(cores)) * asked.gpus_per_node // gpus))
    return min(shares, default=None)


def _usable_cores(cluster: list[str]) -> dict[str, int]:
    """By node, those that are not reserved for the system. `sinfo` counts them all."""
    usable = {}
    with contextlib.suppress(InputError):
        for line in _call("scontrol", *cluster, "--oneliner", "show", "nodes").splitlines():
            node = dict(re.findall(r"(\w+)=(\S+)", line))
            reserved = int(node.get("CoreSpecCount", 0)) * int(node.get("ThreadsPerCore", 1))
            if "CPUTot" in node:
                usable[node["NodeName"]] = int(node.get("CPUEfctv") or int(node["CPUTot"]) - reserved)
    return usable


def _option(asked: Slurm, long: str, short: str) -> str:
    """The value that `slurm.options` gives to a flag of `sbatch`, or else empty."""
    values = re.findall(rf"(?<!\S)(?:--{long}[= ]+|-{short} *)(\S+)", " ".join(asked.options))
    return str(values[-1]) if values else ""


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] * bool(cluster)


def _listed(job_id: str, cluster: str) -> list[list[str]]:
    """The user, the state, the place and the name of each job with this id. Raises InputError."""
    listed = _call("squeue", *_on(cluster), "--noheader", "--all", f"--jobs={job_id}", "--format=%U|%T|%R|%j")
    return [fields for line in listed.splitlines() if len(fields := line.split("|", 3)) == 4]


def submit(script: str, folder: SweepFolder, note: Callable[[str], None]) -> list[str]:
    """Submits a batch script, and returns the arguments with which `squeue` shows its job.

    Raises InputError, also when the folder has a job or a run already.
    """
    _refuse_a_second_job(folder)  # a running one holds the lock, and is better named by Slurm
    with folder.locked(note, is_brief=True):
        _refuse_a_second_job(folder)
        answer = _call("sbatch", "--parsable", input=script, fix="Correct the keys under `slurm`.")
        job_id, _, cluster = answer.split()[-1].partition(";")
        record = {"id": job_id, "cluster": cluster, "user": os.getuid()}
        with folder.writing():
            write_json(folder.slurm_job, record)
            with contextlib.suppress(InputError, IndexError):  # options and variables may have renamed it
                write_json(folder.slurm_job, record | {"name": _listed(job_id, cluster)[0][3]})
    return [*_on(cluster), "-j", job_id]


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
        listed = _listed(submitted["id"], cluster := submitted.get("cluster", ""))
    except InputError as error:
        if "Invalid job id" in (said := error.problems[0].cause):  # it ended, and Slurm has forgotten it
            return None
        cause = f"Slurm cannot tell whether job {submitted['id']} has ended: {said}"
        fix = f"Try again when `squeue` works. If the job is surely over, delete {folder.slurm_job}."
        raise InputError(Problem(cause, fix)) from None
    for user, state, where, name in listed:
        is_ours = (user, name) == (str(submitted.get("user", os.getuid())), submitted.get("name", name))
        if is_ours and state not in _OVER:  # ids are reused
            return SlurmJob(submitted["id"], state, where.strip("()"), cluster)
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
        _call("scancel", *_on(job.cluster), *("--batch", "--signal=TERM") * (job.state == "RUNNING"), job.id)


def requeue_own() -> None:
    _call("scontrol", "requeue", os.environ["SLURM_JOB_ID"], fix="Submit the sweep again to go on.")
