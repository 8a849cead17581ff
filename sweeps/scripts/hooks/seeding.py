"""Seeds the global generators as they are imported, so that a resumed script draws what its first start drew.

The attempt that starts from step 0 gets a random seed, as a run by hand does. Each process has its own.
"""

from __future__ import annotations

import functools
import itertools
import os
import zlib
from typing import Any

from . import channel


@functools.cache
def _seed() -> int:
    """By the process's rank, and by how many processes of that rank came before it."""
    rank = "-".join(os.environ.get(name, "") for name in ("RANK", "LOCAL_RANK", "SWEEP_RANK"))
    for number in itertools.count():
        try:
            (channel.folder.path / f"seeded-{rank}-{number}").touch(exist_ok=False)
        except FileExistsError:
            continue
        break
    return zlib.crc32(f"{channel.settings().seed} {rank} {number}".encode())


def install(module: Any) -> None:
    """Seeds `random`, `numpy.random` or `torch`."""
    (module.manual_seed if module.__name__ == "torch" else module.seed)(_seed())
