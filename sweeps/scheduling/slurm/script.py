"""The batch script of a sweep."""

import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ...file.settings import Slurm

WARNING = "USR2"
"""The signal that Slurm sends to the batch script alone, ahead of the time limit. Tune takes USR1."""

_CLOSING_SECONDS = 90
"""On top of the trials' grace, for ending Ray and the last writes to MLflow."""


def batch_script(
    asked: Slurm, name: str, grace: float, cpus: int | None, folder: Path, command: Sequence[str]
) -> str:
    """`command` runs on the job's first node, in the current folder. Its log goes into `folder`."""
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
