"""The environment variables that tell a rank its place and its devices."""

from .errors import Problem

VISIBLE_DEVICES = {"gpu": "CUDA_VISIBLE_DEVICES", "npu": "ASCEND_RT_VISIBLE_DEVICES"}

PLACEMENT = {"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}
RESERVED = frozenset(
    PLACEMENT | set(VISIBLE_DEVICES.values()) | {"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}
)
"""A sweep file may not set these."""


def reserved_problem(name: str) -> Problem:
    fix = "Remove it. To use fewer devices, set their variable in the shell that runs the sweep."
    return Problem(f"env.{name} is set for each rank by its gang", fix, ("env", name))
