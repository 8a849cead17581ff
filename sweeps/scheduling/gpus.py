"""What a node can find out about its own GPUs: the visible cards, and whether torch can use them."""

import os
import subprocess
import sys
from collections.abc import Mapping

from ..core.errors import Problem
from ..core.variables import VISIBLE_DEVICES

_NO_CUDA, _NO_KERNELS = 3, 4
_FIXES = {
    _NO_CUDA: "Install the build of torch for your driver's CUDA version, which `nvidia-smi` shows, or "
    "update the driver.",
    _NO_KERNELS: "Install a build of torch that has them: one for an older CUDA if the card is old, and for "
    f"a newer if it is new. Or leave the card out of {VISIBLE_DEVICES['gpu']}.",
}
"""By the status with which the program below exits."""
_OR_CPU = "To train on CPU ranks, use `--set resources.device=cpu`."

# CUDA starts on a card that the build has no kernels for, so one is launched on each kind of card. It also
# fails on a card that is only full or taken, which may pass, and which the first trial then reports.
_TRY_TORCH = f"""
import importlib.util, sys
found = [name for name in ("torch", *sys.argv[1:]) if importlib.util.find_spec(name)]
if found == ["torch"]:
    import torch
    try:
        torch.cuda.init()
    except Exception as error:
        print("none is usable by torch %s:" % torch.__version__, *str(error).split())
        sys.exit({_NO_CUDA})
    kinds = dict((torch.cuda.get_device_capability(card), card) for card in range(torch.cuda.device_count()))
    for (major, minor), card in kinds.items():
        try:
            torch.ones(1, device="cuda:%d" % card).add(1).item()
        except Exception:
            built = torch.cuda.get_arch_list()
            if not any("sm_%d%d" % (major, lower) in built for lower in range(minor + 1)):
                facts = torch.__version__, torch.cuda.get_device_name(card), major, minor, " ".join(built)
                print("torch %s has no kernels for the %s, which is sm_%d%d. It is built for %s" % facts)
                sys.exit({_NO_KERNELS})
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


def torch_failure(python: str | None, changes: Mapping[str, str | None], needs_torch: bool) -> Problem | None:
    """Why the torch of that interpreter, by default ours, cannot use the GPUs, as the end of a sentence.

    `changes` are to its variables. Code that is not known to need torch is held to it only on real
    cards, and if it has no other framework.
    """
    if not (needs_torch or local_gpus()):
        return None
    env = {name: value for name, value in {**os.environ, **changes}.items() if value is not None}
    command = [python or sys.executable, "-c", _TRY_TORCH, *(() if needs_torch else _OTHER_FRAMEWORKS)]
    try:
        done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
    except OSError:  # the first trial says what is wrong with the interpreter
        return None
    if done.returncode not in _FIXES:
        return None
    return Problem(done.stdout.strip().rpartition("\n")[2], f"{_FIXES[done.returncode]} {_OR_CPU}")
