"""Digests of a script's data sets, to see that a new start has drawn the same split and labels."""

from __future__ import annotations

import hashlib
import itertools
import math
import numbers
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy
import torch

_SECONDS = 1
_MIN_ROWS, _MAX_ROWS = 8, 20_000


def digest_of_rows(dataset: Any, count: int | None = None) -> tuple[int, int, str] | None:
    """Its length, how many rows were read, and their digest. None for a stream, which reading would use up.

    Without a `count`, it reads for about a second. The rows are spread evenly over the set.
    """
    if isinstance(dataset, torch.utils.data.IterableDataset) or not hasattr(dataset, "__len__"):
        return None
    length, digest, read, deadline = len(dataset), hashlib.sha256(), 0, time.monotonic() + _SECONDS
    stride = next(one for one in itertools.count(int(length * 0.618) or 1) if math.gcd(one, length) <= 1)
    while read < min(length, _MAX_ROWS if count is None else count):
        try:
            row = dataset[read * stride % length]
        except Exception:  # it takes other keys than numbers
            break
        for part in _parts(row, depth=6):
            digest.update(part)
        read += 1
        if count is None and read >= _MIN_ROWS and time.monotonic() > deadline:
            break
    return length, read, digest.hexdigest()


def _parts(value: Any, depth: int) -> Iterator[bytes]:
    if isinstance(value, torch.Tensor) and value.layout is torch.strided:
        yield value.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().tobytes()
    elif isinstance(value, (str, bytes, numbers.Number, numpy.generic)):
        yield f"{value!r},".encode(errors="replace")
    elif hasattr(value, "tobytes") and getattr(value, "dtype", None) != object:  # noqa: E721 - an array or an image
        yield value.tobytes()
    elif depth and isinstance(value, (list, tuple, numpy.ndarray)):
        for item in value:
            yield from _parts(item, depth - 1)
    elif depth and (isinstance(value, Mapping) or hasattr(value, "__dict__")):
        entries = value if isinstance(value, Mapping) else vars(value)
        for key in sorted(entries, key=str):
            yield from _parts(entries[key], depth - 1)
