"""Which examples make up each step. That depends on the seed alone, and never on the layout."""

import math
from dataclasses import dataclass

import numpy as np

from .sequences import Array

_BATCHES_PER_POOL = 50


@dataclass(frozen=True)
class Share:
    """The examples of one forward pass on one replica."""

    indices: Array
    is_filler: bool
    """The replica had none left, but must still take part in the collectives. It counts for nothing."""


def epoch_batches(lengths: Array, batch_size: int, seed: int, epoch: int) -> list[Array]:
    """Every example once, in shuffled batches of similar length, so that little is padding."""
    generator = np.random.default_rng([seed, epoch])
    order = generator.permutation(len(lengths))
    pools = _chunks(order, batch_size * _BATCHES_PER_POOL)
    batches = [batch for pool in pools for batch in _chunks(_by_length(pool, lengths), batch_size)]
    return [batches[index] for index in generator.permutation(len(batches))]


def shares(indices: Array, micro_batch_size: int, replica: int, replicas: int) -> list[Share]:
    """One replica's part of `indices`. All replicas get the same number of passes."""
    passes = math.ceil(len(indices) / replicas / micro_batch_size)
    own = _chunks(indices[replica::replicas], micro_batch_size)
    return [Share(part, False) for part in own] + [Share(indices[:1], True)] * (passes - len(own))


def evaluation_shares(lengths: Array, micro_batch_size: int, replica: int, replicas: int) -> list[Share]:
    """Between them, the replicas get every example exactly once."""
    return shares(_by_length(np.arange(len(lengths)), lengths), micro_batch_size, replica, replicas)


def _by_length(indices: Array, lengths: Array) -> Array:
    ordered: Array = indices[np.argsort(lengths[indices], kind="stable")]
    return ordered


def _chunks(values: Array, size: int) -> list[Array]:
    return [values[start : start + size] for start in range(0, len(values), size)]
