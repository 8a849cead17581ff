"""Reads the index of Megatron's `.bin` and `.idx` data. Megatron's own reader would import torch."""

import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sweeps.core.errors import InputError, Problem

from .batches import Array

_HEADER = struct.Struct("<9sQBQQ")
_DTYPES = {1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 8: "uint16"}


def indexed_files(data: str) -> tuple[Path, Path] | None:
    """The `.bin` and `.idx` files, if `data` is either of them or their common prefix."""
    prefix = data.removesuffix(".bin").removesuffix(".idx")
    files = Path(f"{prefix}.bin"), Path(f"{prefix}.idx")
    return files if prefix != data or files[1].is_file() else None


@dataclass(frozen=True)
class Index:
    dtype: str
    offsets: Array
    """In tokens: where each sequence starts, and where the last one ends."""


def read_index(tokens: Path, index: Path) -> Index:
    for file in (tokens, index):
        if not file.is_file():
            cause = f"the data file {file} does not exist"
            raise InputError(
                Problem(cause, "The .bin and the .idx go together.", ("params", "data"), kind="absent")
            )
    fix = "Make both files again with Megatron's preprocess_data.py."
    with index.open("rb") as opened:
        magic, version, code, count, _ = _HEADER.unpack(opened.read(_HEADER.size).ljust(_HEADER.size))
        if (magic, version) != (b"MMIDIDX\0\0", 1) or code not in _DTYPES or 4 * count > index.stat().st_size:
            raise InputError(Problem("this is not the index of Megatron token data", fix, place=str(index)))
        offsets = np.concatenate([[0], np.cumsum(np.fromfile(opened, np.int32, count), dtype=np.int64)])
    if offsets[-1] * np.dtype(_DTYPES[code]).itemsize != tokens.stat().st_size:
        raise InputError(
            Problem(f"its size is not that of the {offsets[-1]} tokens in the index", fix, place=str(tokens))
        )
    return Index(_DTYPES[code], offsets)
