"""Asks the nodes of a cluster what only they can know: whether they see a folder, and their memory."""

import secrets
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import psutil

from . import cluster

T = TypeVar("T")


def _on_nodes(function: Callable[..., T], device: str, *arguments: Any) -> dict[str, T]:
    """By the address of each node that can take a rank."""
    if cluster.is_embedded():
        return {"this machine": function(*arguments)}
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    task = ray.remote(function)
    answers = {
        node["NodeManagerAddress"]: task.options(
            num_cpus=0, scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(*arguments)
        for node in ray.nodes()
        if node["Alive"] and node["Resources"].get(device.upper())
    }
    try:
        return {address: ray.get(answer) for address, answer in answers.items()}
    except ray.exceptions.RayError as error:
        fix = "Install the same version of sweep-orchestrator on every node."
        raise cluster.unusable(
            f"a node cannot run sweep's code: {str(error).strip().splitlines()[-1]}", fix
        ) from None


def nodes_without(folder: Path, device: str) -> list[str]:
    """The nodes that do not see a file which is written there now."""
    marker = folder / f".seen-{secrets.token_hex(8)}"
    marker.touch()
    try:
        return [address for address, sees in _on_nodes(_sees, device, marker).items() if not sees]
    finally:
        marker.unlink()


def _sees(marker: Path) -> bool:
    return marker in marker.parent.glob(".seen-*")  # a listing gets past an NFS client's cache


def rank_memory(device: str) -> float | None:
    """The bytes that a rank can count on, if the nodes can tell."""
    return min(filter(None, _on_nodes(_own_memory, device, device).values()), default=None)


def _own_memory(device: str) -> float | None:
    if device == "cpu":
        return psutil.virtual_memory().total / (psutil.cpu_count() or 1)
    return min((memory for _, memory in local_gpus()), default=None) if device == "gpu" else None


def local_gpus() -> list[tuple[str, float]]:
    """The name and the bytes of each GPU of this machine."""
    query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader,nounits"]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, timeout=30).stdout.splitlines()
        return [(name, float(size) * 2**20) for name, _, size in (line.rpartition(",") for line in lines)]
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return []
