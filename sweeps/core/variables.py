"""The environment variables that tell a rank its place and its devices."""

from collections.abc import Mapping

from .errors import Problem

VISIBLE_DEVICES = {"gpu": "CUDA_VISIBLE_DEVICES", "npu": "ASCEND_RT_VISIBLE_DEVICES"}
HIP_DEVICES, ROCR_DEVICES = "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
"""AMD's. The first counts from 0 among the cards that the second leaves."""

PLACEMENT = {"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}
RESERVED = frozenset(PLACEMENT | set(VISIBLE_DEVICES.values()) | {HIP_DEVICES, ROCR_DEVICES})
"""A sweep file may not set these."""


def reserved_problem(name: str) -> Problem:
    fix = "Remove it. To use fewer devices, set their variable in the shell that runs the sweep."
    return Problem(f"env.{name} is set for each rank by its gang", fix, ("env", name))


def hip_for_rocr(env: Mapping[str, str]) -> dict[str, str]:
    """HIP's variable for the cards that ROCR's shows.

    Ray raises at import if only that is set, as under Slurm.

    >>> hip_for_rocr({"ROCR_VISIBLE_DEVICES": "4,5", "CUDA_VISIBLE_DEVICES": "4,5"})
    {'HIP_VISIBLE_DEVICES': '0,1'}
    >>> hip_for_rocr({"ROCR_VISIBLE_DEVICES": "4,5", "CUDA_VISIBLE_DEVICES": "1"})
    {'HIP_VISIBLE_DEVICES': '1'}
    """
    if HIP_DEVICES in env or (rocr := env.get(ROCR_DEVICES)) is None:
        return {}
    cuda = env.get(VISIBLE_DEVICES["gpu"], rocr)
    places = [str(place) for place, card in enumerate(rocr.split(",")) if card]
    return {HIP_DEVICES: ",".join(places) if cuda == rocr else cuda}
