"""What `sweep submit` gives to Slurm: the job that a sweep asks for, and its batch script."""

import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import InputError, Problem
from ...core.hardware import Hardware, Resources
from ...file.settings import Slurm, read_settings
from ...planning.plan import Plan
from ...planning.source import SweepSource
from ...store.folder import SweepFolder
from .jobs import cpus_of

WARNING = "USR2"
"""The signal that Slurm sends to the batch script alone, ahead of the time limit. Tune takes USR1."""

_CLOSING_SECONDS = 90
"""On top of the trials' grace, for ending Ray and the last writes to MLflow."""


def _nodes(asked: Slurm, cpus: int | None) -> Hardware:
    node: Resources = {"CPU": cpus or 1, "GPU": asked.gpus_per_node}
    return Hardware((node,) * asked.nodes)


def plan_job(source: SweepSource, dir: Path | None, to_run: bool) -> tuple[Plan, Slurm, int | None]:
    """Plans a sweep on the login node, for the nodes that its job will have.

    Returns the plan, what the job asks for, and its cores on each node. Raises InputError.

    The nodes choose the profile, which may in turn have a `slurm` of its own.
    """
    remembered = SweepFolder(dir).last_profile() if dir else None
    asked = read_settings(source.with_options(source.document))[0].slurm or Slurm()
    asked = read_settings(source.layered(_nodes(asked, cpus_of(asked)), remembered)[0])[0].slurm or asked
    cpus = cpus_of(asked)
    plan = source.plan(_nodes(asked, cpus), remembered, to_run)
    if plan.settings.slurm is None:
        fix = "Add, for example, `slurm: {nodes: 1, gpus_per_node: 8, time: 24h}`."
        raise InputError(*plan.document.placed([Problem("the sweep has no key `slurm`", fix)]))
    if plan.settings.slurm != asked:
        cause = "`slurm` asks for nodes that choose another profile, which asks for other nodes"
        raise InputError(Problem(cause, "Choose one with `--profile`."))
    return plan, asked, cpus


def batch_script(
    asked: Slurm, name: str, grace: float, cpus: int | None, folder: Path, command: Sequence[str]
) -> str:
    """The text for `sbatch`.

    `command` runs on the job's first node, in the current folder, and its log goes into `folder`.
    """
    ahead = math.ceil(min(grace + _CLOSING_SECONDS, (asked.time or math.inf) / 4, 65535))
    options = {
        "job-name": name,
        "partition": asked.partition,
        "account": asked.account,
        "nodes": asked.nodes,
        "ntasks-per-node": 1,
        "gres": asked.gpus_per_node and f"gpu:{asked.gpus_per_node}",  # --gpus-per-node needs cons_tres
        "cpus-per-task": cpus,
        "mem": asked.memory and f"{math.ceil(asked.memory / 2**20)}M",
        "time": asked.time and _clock(math.ceil(asked.time)),
        "signal": f"B:{WARNING}@{ahead}",
        "output": f"{str(folder).replace('%', '%%')}/{log_name('%j')}",
        "open-mode": "append",
    }
    words = [
        *(f"--{option}={_quoted(str(value))}" for option, value in options.items() if value),
        "--requeue",
    ]
    lines = [
        "#!/bin/bash",
        *(f"#SBATCH {word}" for word in (*words, *asked.options)),
        f"cd {shlex.quote(str(Path.cwd()))} || exit",
        f"exec {shlex.join(command)}",
    ]
    return "\n".join(lines) + "\n"


def log_name(job: str) -> str:
    return f"slurm-{job}.log"


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _quoted(text: str) -> str:
    """As sbatch reads its own lines."""
    return text if re.fullmatch(r"[\w%./:@,+-]+", text) else '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
