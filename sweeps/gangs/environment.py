"""The environment variables of a rank."""

import os
from collections.abc import Mapping

import psutil

from ..core.quiet import QUIET_MLFLOW
from ..core.variables import HIP_DEVICES, PLACEMENT, VISIBLE_DEVICES

LOOPBACK = "127.0.0.1"

_FORWARDED = ("NCCL_", "HF_", "MLFLOW_TRACKING_")
_SLURM_TASK = {
    f"SLURM_{name}" for name in ("NTASKS", "NPROCS", "NTASKS_PER_NODE", "PROCID", "LOCALID", "NODEID")
}
"""They describe Ray's node. Lightning would take its ranks from them, and requeue the job by itself."""


def forwarded() -> dict[str, str]:
    """The caller's variables that reach ranks on any cluster. An embedded one passes on all of them."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_FORWARDED) or name in ("OMP_NUM_THREADS", "PYTHONHASHSEED")
    }


def node_environment(
    changes: Mapping[str, str | None], device: str, address: str, threads: float
) -> dict[str, str]:
    """What all of a gang's processes on this node get. Devices of other kinds are hidden."""
    interface = _interface(address)
    defaults = {
        "GLOO_SOCKET_IFNAME": interface,
        **({"NCCL_SOCKET_IFNAME": interface} if address == LOOPBACK else {}),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "TOKENIZERS_PARALLELISM": "false",
        "PYTHONUNBUFFERED": "1",
        "PYTHONHASHSEED": "0",  # or labels that are numbered from a set would change with each start
        **QUIET_MLFLOW,  # DeepSpeed and transformers import it
    }
    others = (device_variables(kind, "") for kind in VISIBLE_DEVICES if kind != device)
    devices = {name: value for hidden in others for name, value in hidden.items()}
    devices |= {"DS_ACCELERATOR": "cpu"} if device == "cpu" else {}
    inherited = {name: value for name, value in os.environ.items() if name not in PLACEMENT | _SLURM_TASK}
    merged = {**defaults, **inherited, "OMP_NUM_THREADS": str(max(1, int(threads))), **changes, **devices}
    return {name: value for name, value in merged.items() if value is not None}


def device_variables(device: str, ids: str) -> dict[str, str]:
    """Those that show a process just these devices. Where AMD's own is set, it outranks CUDA's."""
    has_hip = device == "gpu" and HIP_DEVICES in os.environ
    return {VISIBLE_DEVICES[device]: ids} | ({HIP_DEVICES: ids} if has_hip else {})


def rank_variables(rank: int, per_node: int, ranks: int) -> dict[str, str]:
    """What torchrun would set, but for the master's address."""
    return {
        "RANK": str(rank),
        "LOCAL_RANK": str(rank % per_node),
        "GROUP_RANK": str(rank // per_node),
        "WORLD_SIZE": str(ranks),
        "LOCAL_WORLD_SIZE": str(per_node),
    }


def _interface(address: str) -> str:
    found = psutil.net_if_addrs().items()
    return next((name for name, entries in found if any(one.address == address for one in entries)), "lo")
