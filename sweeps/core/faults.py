"""Recognises the failures that call for something other than a plain retry."""

import re
from typing import Literal

Fault = Literal["memory", "port", "disk", "node", "memory_monitor", "signal", "time", "deleted"]
"""With `memory_monitor`, Ray ended the gang because its node was short of memory, whichever trial took it.
With `signal`, a script was told to end from outside, and exited as if it were done. With `time`, the
trial passed `limits.time`. With `deleted`, its folder or its log was deleted while it ran."""

OUT_OF_MEMORY = re.compile(
    r"[Oo]ut of [Mm]emory|MemoryError|ResourceExhaustedError|[Cc]an(?:'t|not) allocate memory|oom[-_]kill"
    r"|CUBLAS_STATUS_ALLOC_FAILED|std::bad_alloc|Memory not enough|memory isn't enough"
    r"|Failed to CUDA (?:host )?[cm]?alloc"  # NCCL
)
BROKEN_CONNECTION = re.compile(
    r"Connection (?:reset|closed) by peer|Broken pipe|remote process exited|ncclRemoteError|NCCL communicator"
)
"""What a rank says when one of its peers has failed."""

_FAULTS: dict[Fault, re.Pattern[str]] = {
    "memory": OUT_OF_MEMORY,
    "port": re.compile(r"EADDRINUSE|[Aa]ddress already in use"),
    "disk": re.compile(r"No space left on device|Disk quota exceeded|PytorchStreamWriter failed writing"),
}


def fault_of(error: str) -> Fault | None:
    return next((fault for fault, pattern in _FAULTS.items() if pattern.search(error)), None)


def is_blameless(fault: Fault | None) -> bool:
    """Whether a fault is the machine's doing, whatever the trial's settings."""
    return fault in ("node", "port", "disk", "memory_monitor", "signal", "deleted")
