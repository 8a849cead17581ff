"""Examples for a language model, whose labels say which token or class belongs at each position."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .batches import IGNORED
from .sequences import Array, Sequences, write_sequences

Labelled = tuple[Sequence[int], Sequence[int]]


def write_labelled(folder: Path, examples: Sequence[Labelled]) -> None:
    write_sequences(folder, {"tokens": [one[0] for one in examples], "labels": [one[1] for one in examples]})


class LabelledExamples(Sequences):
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
