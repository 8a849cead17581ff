"""Tokenised examples on disk. Ranks map the files, so a node holds them once."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def write_sequences(folder: Path, fields: Mapping[str, Sequence[Sequence[int]]]) -> None:
    """Stores examples of unequal length. Each field has a value for every token."""
    folder.mkdir()
    lengths = [len(example) for example in next(iter(fields.values()))]
    np.save(folder / "offsets.npy", np.cumsum([0, *lengths]))
    for name, examples in fields.items():
        np.save(
            folder / f"{name}.npy", np.array([value for example in examples for value in example], np.int32)
        )


class Sequences:
    def __init__(self, folder: Path) -> None:
        self._fields = {file.stem: np.load(file, mmap_mode="r") for file in folder.glob("*.npy")}
        self._offsets: Array = np.asarray(self._fields.pop("offsets"))
        self.lengths: Array = np.diff(self._offsets)

    def __len__(self) -> int:
        return len(self.lengths)

    def padded(self, field: str, indices: Array, filler: int) -> Array:
        """One field of some examples, padded to the longest of them."""
        mask = self.mask(indices)
        places = self._offsets[indices, None] + np.arange(mask.shape[1])
        result = np.full(mask.shape, filler, np.int64)
        result[mask] = self._fields[field][places[mask]]
        return result

    def mask(self, indices: Array) -> Array:
        """True where `padded` has a token."""
        lengths = self.lengths[indices]
        mask: Array = np.arange(lengths.max()) < lengths[:, None]
        return mask
