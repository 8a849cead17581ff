"""What a node can find out about its own GPUs: the visible cards, and whether torch can use them."""

import os
import subprocess
import sys
from collections.abc import Mapping

from ..core.variables import VISIBLE_DEVICES

TORCH_FIX = (
    "Install the build of torch for your driver's CUDA version, which `nvidia-smi` shows, or update the "
    "driver. To train on CPU ranks, use `--set resources.device=cpu`."
)

_TRY_TORCH = """
import importlib.util, sys
found = [name for name in ("torch", *sys.argv[1:]) if importlib.util.find_spec(name)]
if found == ["torch"]:
    import torch
    try:
        torch.cuda.init()
    except Exception as error:
        print(f"torch {torch.__version__}:", *str(error).split())
        sys.exit(3)
"""
_OTHER_FRAMEWORKS = ("jax", "tensorflow", "paddle", "mindspore")


def local_gpus() -> list[tuple[str, float]]:
    """The name and the bytes of each NVIDIA card that this process may use."""
    if (visible := os.environ.get(VISIBLE_DEVICES["gpu"])) is None:
        return _query()
    if any(mark in visible for mark in ("GPU-", "MIG-")):
        return _query(f"--id={visible}")
    ids = visible.replace(" ", "").split(",")
    return [card for index, card in enumerate(_query()) if str(index) in ids]


def _query(*options: str) -> list[tuple[str, float]]:
    query = ["nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader,nounits", *options]
    try:
        lines = subprocess.run(query, capture_output=True, text=True, timeout=30).stdout.splitlines()
        return [(name, float(size) * 2**20) for name, _, size in (line.rpartition(",") for line in lines)]
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return []


def torch_failure(python: str | None, changes: Mapping[str, str | None], needs_torch: bool) -> str | None:
    """Why the torch of that interpreter, by default ours, can use no GPU. `changes` are to its variables.

    Code that is not known to need torch is held to it only on real cards, and if it has no other framework.
    """
    if not (needs_torch or local_gpus()):
        return None
    env = {name: value for name, value in {**os.environ, **changes}.items() if value is not None}
    command = [python or sys.executable, "-c", _TRY_TORCH, *(() if needs_torch else _OTHER_FRAMEWORKS)]
    try:
        done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
    except OSError:  # the first trial says what is wrong with the interpreter
        return None
    return done.stdout.strip().rpartition("\n")[2] if done.returncode == 3 else None
