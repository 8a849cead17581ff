"""What a script's `#SBATCH` lines ask for."""

import re
from dataclasses import dataclass

from ..file.settings import MAX_TRIALS

_SHORT = {"N": "nodes", "n": "ntasks", "a": "array", "G": "gpus"}


@dataclass(frozen=True)
class Allocation:
    devices: int | None
    tasks: int | None
    array: list[str]
    variables: dict[str, str]
    """Those that Slurm would set."""


def read_allocation(text: str) -> Allocation:
    """
    >>> asked = read_allocation("#SBATCH -N 2 --gres=gpu:a100:4\\n#SBATCH --array=0-4:2,9%2")
    >>> asked.devices, asked.array
    (8, ['0', '2', '4', '9'])
    """
    lines = " ".join(line.partition(" #")[0] for line in re.findall(r"(?m)^#SBATCH\s(.*)", text))
    flags = {
        long or _SHORT.get(short, short): value
        for long, short, value in re.findall(r"(?<!\S)(?:--([\w-]+)[= ]+|-(\w) *)([^-\s]\S*)", lines)
    }

    def count(name: str) -> int | None:
        match = re.search(r"(?:^|:)(\d+)(?:-\d+)?$", flags.get(name, ""))
        return int(match[1]) if match else None

    nodes = count("nodes") or 1
    tasks = (
        count("ntasks") or (count("ntasks-per-node") or 0) * nodes or (nodes if "nodes" in flags else None)
    )
    each = (
        count("gpus-per-node")
        or count("gres")
        or (count("gpus") or (count("gpus-per-task") or 0) * (tasks or 1)) // nodes
    )
    array = [
        str(index)
        for first, last, step in re.findall(
            r"(\d+)(?:-(\d+))?(?::(\d+))?", flags.get("array", "").partition("%")[0]
        )
        for index in range(int(first), int(last or first) + 1, int(step or 1) or 1)[: MAX_TRIALS + 1]
    ]
    known = {
        "NNODES": nodes,
        "JOB_NUM_NODES": nodes,
        "NTASKS": tasks,
        "GPUS_ON_NODE": each,
        "GPUS_PER_NODE": each,
    }
    variables = {f"SLURM_{name}": str(value) for name, value in known.items() if value and lines}
    return Allocation(each * nodes or None, tasks, array, variables)
