"""Precisions, peak memory and random state, for whichever kind of device a rank has."""

import contextlib
import resource
from pathlib import Path
from typing import Any

import torch

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def reset_peak_memory(device: torch.device) -> None:
    """Starts the peak anew. On a warm rank, it would otherwise be that of an earlier trial."""
    if device.type == "cpu":
        with contextlib.suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
    else:
        torch.get_device_module(device).reset_peak_memory_stats(device)


def peak_memory_mb(device: torch.device) -> float:
    """The most that was allocated on an accelerator, or resident for a CPU rank."""
    if device.type != "cpu":
        return float(torch.get_device_module(device).max_memory_allocated(device) / 2**20)
    status = Path("/proc/self/status").read_text().splitlines()
    peaks = [int(line.split()[1]) for line in status if line.startswith("VmHWM")]
    return (peaks[0] if peaks else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) / 2**10


def random_state(device: torch.device) -> dict[str, Any]:
    own = {} if device.type == "cpu" else {"device": torch.get_device_module(device).get_rng_state(device)}
    return {"cpu": torch.get_rng_state(), **own}


def set_random_state(device: torch.device, state: dict[str, Any]) -> None:
    torch.set_rng_state(state["cpu"])
    if device.type != "cpu":
        torch.get_device_module(device).set_rng_state(state["device"], device)
