"""Speeds up a CPU rank's matrix products and allocations. `SWEEP_CPU_KERNELS=0` turns that off."""

import contextlib
import ctypes
import functools
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path

import torch

from sweeps.own.search_spaces import stable_hash

from ..data.cache import building, is_built
from ..models.hugging_face import ModelSpec
from . import torch_internals

_NARROWEST = 128
"""A narrower model has only products that are too small to gain."""
_LEAST_GAIN = 1.15
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def prepare(spec: ModelSpec) -> None:
    """Readies this process for a trial on a CPU."""
    is_on = os.environ.get("SWEEP_CPU_KERNELS") != "0"
    is_wide = spec.architecture.hidden >= _NARROWEST
    torch_internals.multiply_with_onednn(False)
    torch_internals.multiply_with_onednn(is_on and is_wide and _prefers_onednn(spec.cache))
    if is_on:
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """glibc would hand a step's activations back to the system, and take them again page by page."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)  # what an earlier trial left would count in this one's peak
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def _prefers_onednn(cache: Path | None) -> bool:
    """The two round differently, so a sweep keeps its first verdict on each kind of processor."""
    if cache is None or not torch_internals.has_onednn():
        return False
    folder = cache / f"kernels-{stable_hash([_processor(), str(torch.__version__), torch.get_num_threads()])}"
    with contextlib.suppress(OSError):
        if not is_built(folder):
            with building(folder) as draft:
                (draft / ("onednn" if _onednn_gain() > _LEAST_GAIN else "torch")).touch()
    return (folder / "onednn").exists()


@functools.cache
def _processor() -> list[str]:
    with Path("/proc/cpuinfo").open() as lines:
        kind = ("vendor_id", "cpu family", "model", "CPU implementer", "CPU part")
        return sorted({line for line in lines if line.startswith(kind)})


def _onednn_gain() -> float:
    """How many times as fast it multiplies. The ways take turns, and each one's best time counts."""
    inputs, weight = torch.ones(256, 512), torch.ones(1024, 512)

    def seconds(multiply: Callable[[torch.Tensor, torch.Tensor], object]) -> float:
        began = time.perf_counter()
        multiply(inputs, weight.t())
        return time.perf_counter() - began

    own, onednn = zip(
        *((seconds(torch.mm), seconds(torch_internals.onednn_product)) for _ in range(20)), strict=True
    )
    return float(min(own) / min(onednn))
