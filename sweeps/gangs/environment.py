"""The environment variables of a rank."""

import os
from collections.abc import Mapping

LOOPBACK = "127.0.0.1"

VISIBLE_DEVICES = {"gpu": "CUDA_VISIBLE_DEVICES", "npu": "ASCEND_RT_VISIBLE_DEVICES"}

RESERVED = frozenset(
    {"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}
    | set(VISIBLE_DEVICES.values())
)
"""A sweep file may not set these."""

_FORWARDED = ("NCCL_", "HF_")


def forwarded() -> dict[str, str]:
    """The caller's variables that reach ranks on any cluster. An embedded one passes on all of them."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_FORWARDED) or name == "OMP_NUM_THREADS"
    }


def rank_environment(
    changes: Mapping[str, str | None], device: str, rank: int, ranks: int, port: int, cores: float
) -> dict[str, str]:
    """What torchrun would set, over the leader's own environment, in which Ray has chosen the devices."""
    defaults = {
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "TOKENIZERS_PARALLELISM": "false",
        "PYTHONUNBUFFERED": "1",
    }
    placement = {
        "RANK": str(rank),
        "LOCAL_RANK": str(rank),
        "WORLD_SIZE": str(ranks),
        "LOCAL_WORLD_SIZE": str(ranks),
        "LOCAL_SIZE": str(ranks),
        "MASTER_ADDR": LOOPBACK,
        "MASTER_PORT": str(port),
    }
    placement |= {name: "" for kind, name in VISIBLE_DEVICES.items() if kind != device}
    if device == "cpu":
        placement["DS_ACCELERATOR"] = "cpu"
    threads = {"OMP_NUM_THREADS": str(max(1, int(cores / ranks)))}
    merged = {**defaults, **os.environ, **threads, **changes, **placement}
    return {name: value for name, value in merged.items() if value is not None}
