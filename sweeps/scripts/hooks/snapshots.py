"""Copies of what a script's objects hold at one moment, to see what has changed since and to put it back."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import pickle
import random
import types
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy
import torch

from .object_graph import Objects, Role, entries_of, is_scalar, role_of, set_entries

_SAMPLES = 1024
_MAX_COUNTED = 10**7
_MAX_SUMMED = 2**24
"""The elements of a tensor whose fingerprint covers them all."""


@dataclass
class Values:
    """What a tensor or an array held."""

    fingerprint: tuple[Any, ...]
    version: int
    copy: Any = None


class Snapshot:
    """What the objects hold now. Tensors are copied, nearest first, up to `copied` elements, or watched."""

    def __init__(self, objects: Objects, copied: int = 0) -> None:
        self.objects = {
            path: one for path, one in objects.items() if one[1] not in (Role.NOTHING, Role.OPAQUE)
        }
        self.contents = {path: content_of(*one) for path, one in self.objects.items()}
        for path, (value, role) in self.objects.items():
            if role is Role.VALUES and (size := size_of(value)) <= copied:
                self.contents[path].copy, copied = copy_of(value), copied - size

    def changed(self) -> Iterator[str]:
        for path, (value, role) in self.objects.items():
            if not is_same(role, self.contents[path], content_of(value, role)):
                yield path

    def restore(self) -> list[str]:
        """Puts all back, and returns the paths of what has changed and cannot be put back."""
        left = []
        for path in list(self.changed()):
            (value, role), content = self.objects[path], self.contents[path]
            if role is Role.ITERATOR or (role is Role.VALUES and content.copy is None):
                left.append(path)
            elif role is Role.ENTRIES:
                set_entries(value, *differences(entries_of(value), content))
            else:
                put(value, role, content.copy if role is Role.VALUES else content)
        return left


def content_of(value: Any, role: Role) -> Any:
    """What an object holds now. Objects within it are held by reference."""
    if role is Role.ENTRIES:
        return entries_of(value)
    if role is Role.ITEMS:
        return list(value)
    if role is Role.VALUES:
        return Values(_fingerprint(value), _version(value))
    return _position(value) if role is Role.ITERATOR else _generator_state(value)


def is_same(role: Role, before: Any, now: Any) -> bool:
    if role is Role.ENTRIES:
        return not any(differences(before, now))
    if role is Role.ITEMS:
        return len(before) == len(now) and all(map(_is_same_value, before, now))
    if role is Role.VALUES:
        return (before.fingerprint, before.version) == (now.fingerprint, now.version)
    return bool(before == now)


def _is_same_value(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and is_scalar(one) and bool(one == other))


def differences(before: dict[Any, Any], now: dict[Any, Any]) -> tuple[dict[Any, Any], list[Any]]:
    """The entries to set and the keys to remove, to get from the one to the other."""
    changed = {
        key: one for key, one in now.items() if not (key in before and _is_same_value(before[key], one))
    }
    return changed, [key for key in before if key not in now]


def put(target: Any, role: Role, content: Any) -> None:
    """Fills a container, a tensor or a generator in place, since the script may hold it elsewhere too."""
    if role is Role.ITEMS:
        target.clear()
        (target.update if isinstance(target, set) else target.extend)(content)
    elif role is Role.ITERATOR:  # an `itertools.count`, as a logger may number its lines with
        for _ in range(_MAX_COUNTED):
            if count_of(target) == content:
                break
            next(target)
    elif role is Role.GENERATOR:
        _set_generator_state(target, pickle.loads(content))
    elif isinstance(target, numpy.ndarray):
        target[...] = content
    elif (target.shape, target.dtype) == (content.shape, content.dtype):
        with torch.inference_mode(target.is_inference()):
            target.data.copy_(content)
    else:
        target.data = content.to(target.device, copy=True)


def count_of(counter: Any) -> float:
    """The next value of an `itertools.count`, which only its text shows."""
    return float(repr(counter)[len("count(") : -1].partition(",")[0])


def size_of(values: Any) -> int:
    return int(values.size if isinstance(values, numpy.ndarray) else values.numel())


def copy_of(values: Any) -> Any:
    return values.copy() if isinstance(values, numpy.ndarray) else values.detach().clone()


def _version(values: Any) -> int:
    """torch counts most changes in place, also those that a fingerprint misses."""
    return 0 if isinstance(values, numpy.ndarray) or values.is_inference() else int(values._version)


def _fingerprint(values: Any) -> tuple[Any, ...]:
    """Some of its elements, and the sum of all its bytes unless it is large or a weight."""
    with contextlib.suppress(RuntimeError, TypeError, ValueError):  # it is sparse, quantised or on no device
        is_summed = size_of(values) <= _MAX_SUMMED and not isinstance(values, torch.nn.Parameter)
        stride = max(1, size_of(values) // _SAMPLES)
        if isinstance(values, numpy.ndarray):
            return values.shape, zlib.crc32((values if is_summed else values.flat[::stride]).tobytes())
        if type(values.data) is torch.Tensor:
            flat = values.data.reshape(-1)
            sample = flat[::stride].cpu().clone(memory_format=torch.contiguous_format).view(torch.uint8)
            total = int(flat.contiguous().view(torch.uint8).sum()) if is_summed else 0
            return tuple(values.shape), zlib.crc32(sample.numpy().tobytes()), total
    return (tuple(values.shape),)


def _generator_state(generator: Any) -> bytes:
    if isinstance(generator, torch.Generator):
        return pickle.dumps(generator.get_state().numpy().tobytes())
    if isinstance(generator, numpy.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    state = generator.getstate() if isinstance(generator, random.Random) else generator.get_state()
    return pickle.dumps(state)


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, torch.Generator):
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    elif isinstance(generator, numpy.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _position(iterator: Any, depth: int = 4) -> object:
    """Differs once it has been advanced, as far as its own fields and those of its inner iterators show."""
    if hasattr(iterator, "__dict__"):  # as a data loader's, which counts its batches
        return {name: one for name, one in vars(iterator).items() if is_scalar(one)}
    if isinstance(iterator, types.GeneratorType):
        frame = iterator.gi_frame
        held = frame.f_locals.values() if frame else ()
        own: object = frame and frame.f_lasti, [repr(one) if is_scalar(one) else id(one) for one in held]
    else:  # one of C, such as `itertools.cycle`, shows its index nowhere but in its memory
        header = object.__basicsize__
        own = ctypes.string_at(id(iterator) + header, type(iterator).__basicsize__ - header)
    inner = (one for one in gc.get_referents(iterator) if depth and role_of(one) is Role.ITERATOR)
    return own, [_position(one, depth - 1) for one in inner]
