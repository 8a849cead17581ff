"""Asks the nodes of a cluster what only they can know: whether they see a folder, and their devices."""

import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import psutil

from . import cluster
from .gpus import local_gpus, torch_failure
from .worker_starts import wait_for_nodes

T = TypeVar("T")


def _on_nodes(function: Callable[..., T], device: str, *arguments: Any) -> list[tuple[str, T]]:
    """The address and the answer of each node that can take a rank."""
    if cluster.is_embedded():
        return [("this machine", function(*arguments))]
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    task = ray.remote(function)
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(device.upper())]

    def ask(node: Mapping[str, Any]) -> Any:
        place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        return task.options(num_cpus=0, scheduling_strategy=place).remote(*arguments)

    answers = wait_for_nodes(lambda: {ask(node): node for node in nodes})
    try:
        return list(zip((node["NodeManagerAddress"] for node in nodes), ray.get(answers), strict=True))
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
        return [address for address, sees in _on_nodes(_sees, device, marker) if not sees]
    finally:
        marker.unlink()


def _sees(marker: Path) -> bool:
    return marker in marker.parent.glob(".seen-*")  # a listing gets past an NFS client's cache


def rank_memory(device: str) -> float | None:
    """The bytes that a rank can count on, if the nodes can tell."""
    return min((memory for _, memory in _on_nodes(_own_memory, device, device) if memory), default=None)


def _own_memory(device: str) -> float | None:
    if device == "cpu":
        return psutil.virtual_memory().total / (psutil.cpu_count() or 1)
    return min((memory for _, memory in local_gpus()), default=None) if device == "gpu" else None


def refuse_unusable_gpus(python: str | None, env: Mapping[str, str | None], needs_torch: bool) -> None:
    """Raises InputError where trials would train on the CPU unnoticed. See `gpus.torch_failure`."""
    for address, failure in _on_nodes(torch_failure, "gpu", python, env, needs_torch):
        if failure:
            raise cluster.unusable(f"trials run on GPUs, but on {address} {failure.cause}", failure.fix)
