"""Deals examples into steps and passes. A step's examples depend on the seed, and never on the layout."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

IGNORED = -100
"""A label that counts for nothing."""
FILLER = -1
"""In place of an example's index, for a row that is there only to give a pass its shape."""

_BATCHES_PER_POOL = 50


@dataclass(frozen=True)
class Batch:
    """One forward pass of one replica."""

    rows: Array
    """The index of each row's example."""
    arrays: dict[str, Array]
    """The model's inputs, and `labels`: one for each row, or one for each token."""

    def as_filler(self) -> "Batch":
        labels = np.full_like(self.arrays["labels"], IGNORED)
        return Batch(np.full_like(self.rows, FILLER), self.arrays | {"labels": labels})

    def at_labels(self) -> "Batch":
        """The pass with a row for each labelled token, and `places`: where those are among all tokens."""
        labels = self.arrays["labels"]
        places = np.flatnonzero(labels != IGNORED)
        if len(places) == labels.size:
            return self
        places = places if len(places) else np.zeros(1, np.int64)  # a filler still needs a gradient
        chosen = {"labels": labels.reshape(-1, 1)[places], "places": places}
        return Batch(self.rows[places // labels.shape[1]], self.arrays | chosen)

    def grown(self, rows: int, length: int) -> "Batch":
        """The pass with filler rows below, and padding on the right."""
        count = len(self.rows)
        if (rows, length) == self.arrays["input_ids"].shape:
            return self
        arrays = {}
        for name, array in self.arrays.items():
            below = np.repeat(
                array[:1] if name != "labels" else np.full_like(array[:1], IGNORED), rows - count, 0
            )
            array = np.concatenate([array, below])
            right = ((0, 0), (0, length - array.shape[-1]))
            arrays[name] = (
                array
                if array.ndim == 1
                else np.pad(array, right, constant_values=IGNORED * (name == "labels"))
            )
        return Batch(np.pad(self.rows, (0, rows - count), constant_values=FILLER), arrays)


def even_out(passes: Sequence[Batch], length_multiple: int, count_multiple: int) -> list[Batch]:
    """The passes in one shape, with the length and their number rounded up to these multiples."""
    rows, length = np.max([one.arrays["input_ids"].shape for one in passes], axis=0)
    grown = [one.grown(rows, length + -length % length_multiple) for one in passes]
    return grown + [grown[0].as_filler() for _ in range(-len(grown) % count_multiple)]


def epoch_batches(lengths: Array, batch_size: int, seed: int, epoch: int) -> list[Array]:
    """Every example once, in shuffled batches of similar length, so that little is padding."""
    generator = np.random.default_rng([seed, epoch])
    order = generator.permutation(len(lengths))
    pools = _chunks(order, batch_size * _BATCHES_PER_POOL)
    batches = [batch for pool in pools for batch in _chunks(by_length(pool, lengths), batch_size)]
    return [batches[index] for index in generator.permutation(len(batches))]


def deal(
    indices: Array, size: int, replica: int, replicas: int, arrays: Callable[[Array], dict[str, Array]]
) -> list[Batch]:
    """One replica's part of `indices`, in passes of `size`.

    All replicas get the same number of passes, since each must take part in the collectives.
    """
    count = math.ceil(len(indices) / replicas / size)
    own = [Batch(rows, arrays(rows)) for rows in _chunks(indices[replica::replicas], size)]
    return own + [Batch(indices[:1], arrays(indices[:1])).as_filler() for _ in range(count - len(own))]


def by_length(indices: Array, lengths: Array) -> Array:
    ordered: Array = indices[np.argsort(lengths[indices], kind="stable")]
    return ordered


def of_like_length(ordered: Array, lengths: Array, padding: int) -> list[Array]:
    """Cuts examples that are in order of length into runs that each need at most so many padding tokens.

    >>> [run.tolist() for run in of_like_length(np.arange(5), np.array([3, 3, 4, 9, 10]), padding=2)]
    [[0, 1, 2], [3, 4]]
    """
    starts, tokens = [0], 0
    for place, length in enumerate(lengths[ordered].tolist()):
        if (place - starts[-1]) * length - tokens > padding:
            starts.append(place)
            tokens = 0
        tokens += length
    return np.split(ordered, starts[1:])


def _chunks(values: Array, size: int) -> list[Array]:
    return [values[start : start + size] for start in range(0, len(values), size)]
