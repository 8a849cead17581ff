"""The environment variables that tell a rank its place and its devices."""

VISIBLE_DEVICES = {"gpu": "CUDA_VISIBLE_DEVICES", "npu": "ASCEND_RT_VISIBLE_DEVICES"}

PLACEMENT = {"RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"}
RESERVED = frozenset(
    PLACEMENT | set(VISIBLE_DEVICES.values()) | {"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}
)
"""A sweep file may not set these."""
