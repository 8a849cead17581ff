"""Tokenised examples on disk, and their padded arrays. Ranks map the files, so a node holds them once."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from .batches import IGNORED, Array

Labelled = tuple[Sequence[int], Sequence[int]]
"""An example's tokens, and the token or class that belongs at each of their positions."""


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
    """The examples that `write_sequences` stored in a folder."""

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


def write_labelled(folder: Path, examples: Sequence[Labelled]) -> None:
    write_sequences(folder, {"tokens": [one[0] for one in examples], "labels": [one[1] for one in examples]})


class LabelledExamples(Sequences):
    """A language model's stored examples, with a label at each position."""

    def arrays(self, indices: Array) -> dict[str, Array]:
        return {
            "input_ids": self.padded("tokens", indices, 0),
            "attention_mask": self.mask(indices).astype(np.int64),
            "labels": self.padded("labels", indices, IGNORED),
        }

    def targets(self, indices: Array) -> int:
        return int((self.padded("labels", indices, IGNORED) != IGNORED).sum())


def window_starts(tokens: int, length: int, stride: int) -> range:
    return range(0, max(1, tokens - 1 - (length - stride)), stride)


class Windows:
    """A stream of tokens, read in windows of `length` that start `stride` apart.

    Every token but the first is predicted exactly once: where windows overlap, by the earlier one.
    """

    def __init__(self, stream: Array, length: int, stride: int, limit: int | None = None) -> None:
        self._stream, self._overlap = stream, length - stride
        self._starts = np.array(window_starts(len(stream), length, stride)[:limit])
        self.lengths: Array = np.minimum(length, len(stream) - 1 - self._starts)

    def arrays(self, indices: Array) -> dict[str, Array]:
        starts, lengths = self._starts[indices, None], self.lengths[indices, None]
        places = np.arange(lengths.max())
        mask = places < lengths
        positions = np.minimum(starts + places, len(self._stream) - 2)
        is_new = mask & ((places >= self._overlap) | (starts == 0))
        return {
            "input_ids": self._stream[positions].astype(np.int64),
            "attention_mask": mask.astype(np.int64),
            "labels": np.where(is_new, self._stream[positions + 1].astype(np.int64), IGNORED),
        }

    def targets(self, indices: Array) -> int:
        return int((self.lengths[indices] - self._overlap * (self._starts[indices] > 0)).sum())
