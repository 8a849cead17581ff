"""Fingerprints of secrets, by which a later command finds them in a text without having their values.

A rolling hash picks the few places that may hold one, as in Rabin-Karp, and a slow, salted hash decides.
"""

import functools
import hashlib
import os
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

LONGEST = 2**13

_BASE, _MODULUS, _DROPPED_BITS = 0x9E3779B1, 2**32, 8
_BLOCK = 2**16
_SALT = os.urandom(8).hex()


class Fingerprint(NamedTuple):
    """What is kept of a secret in place of its value."""

    length: int
    rolling_hash: int
    salt: str
    digest: str

    def matches(self, value: bytes) -> bool:
        is_alike = len(value) == self.length and _rolling_hash(value) == self.rolling_hash
        return is_alike and _digest(value, self.salt) == self.digest


@functools.cache
def fingerprint(value: bytes) -> Fingerprint:
    return Fingerprint(len(value), _rolling_hash(value), _SALT, _digest(value, _SALT))


def _rolling_hash(value: bytes) -> int:
    whole = functools.reduce(lambda total, byte: (total + byte) * _BASE % _MODULUS, reversed(value), 0)
    return whole >> _DROPPED_BITS


@functools.lru_cache(maxsize=4096)
def _digest(value: bytes, salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", value, salt.encode(), 20_000).hex()[:16]


@functools.cache
def _powers(base: int) -> Any:
    """From the first power on."""
    import numpy as np

    return np.full(_BLOCK + LONGEST, base, np.uint32).cumprod(dtype=np.uint32)


def find_values(data: bytes, fingerprints: Collection[Fingerprint]) -> dict[Fingerprint, bytes]:
    """The values of those fingerprints that occur in `data`."""
    import numpy as np

    by_length, found = defaultdict(list), {}
    for one in fingerprints:
        by_length[one.length].append(one)
    powers, inverses = _powers(_BASE), _powers(pow(_BASE, -1, _MODULUS)) * np.uint32(_BASE)
    for start in range(0, len(data), _BLOCK):
        block = data[start : start + _BLOCK + min(LONGEST, max(by_length, default=0))]
        sums = np.zeros(len(block) + 1, np.uint32)
        np.cumsum(np.frombuffer(block, np.uint8) * powers[: len(block)], dtype=np.uint32, out=sums[1:])
        for length in (one for one in by_length if 0 < one <= len(block)):
            hashes = sums[length:] - sums[:-length]
            hashes *= inverses[: len(hashes)]
            hashes >>= _DROPPED_BITS
            for one in (one for one in by_length[length] if one not in found):
                for value in {block[at : at + length] for at in np.flatnonzero(hashes == one.rolling_hash)}:
                    if one.matches(value):
                        found[one] = value
    return found
