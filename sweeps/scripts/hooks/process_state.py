"""What an exact resume needs, and frameworks leave out of their checkpoints."""

from __future__ import annotations

import contextlib
import itertools
import numbers
import pickle
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy
import torch

_ACCELERATORS = ("cuda", "npu", "xpu")
_SAMPLES_OF_A_TENSOR = 8
_MAX_LEAVES = 100_000
"""An attribute with more values is taken for data, which training does not change."""


class RandomState:
    """Of the global generators. Data loading draws from none on a device."""

    def __init__(self, with_device: bool = True) -> None:
        self._python, self._numpy = random.getstate(), numpy.random.get_state()
        self._torch = torch.get_rng_state()
        modules = {name: getattr(torch, name, None) for name in _ACCELERATORS if with_device}
        self._devices = {
            name: one.get_rng_state() for name, one in modules.items() if one and one.is_initialized()
        }

    def restore(self) -> None:
        random.setstate(self._python)
        numpy.random.set_state(self._numpy)
        torch.set_rng_state(self._torch)
        for name, state in self._devices.items():
            getattr(torch, name).set_rng_state(state)


@contextlib.contextmanager
def random_state_kept() -> Iterator[None]:
    state = RandomState()
    try:
        yield
    finally:
        state.restore()


def weight_samples(model: torch.nn.Module) -> list[str]:
    """A few exact values of each parameter that this process holds whole, to tell that they came back."""
    return [
        repr(values[:: max(1, len(values) // _SAMPLES_OF_A_TENSOR)].tolist())
        for parameter in model.parameters()
        if type(parameter.data) is torch.Tensor and not parameter.is_meta
        for values in [parameter.data.flatten()]
    ]


class Attributes:
    """The plain attributes of some objects, such as a callback's count of bad epochs, as they change."""

    def __init__(self, owners: Sequence[object]) -> None:
        self._owners = owners
        self._at_start = [_pickled(owner) for owner in owners]

    def changed(self) -> list[dict[str, bytes]]:
        """The others may well differ in another process, as a path with the time in it does."""
        return [
            {name: value for name, value in _pickled(owner).items() if value != start.get(name)}
            for owner, start in zip(self._owners, self._at_start)
        ]

    def restore(self, changed: list[dict[str, bytes]]) -> None:
        """A list or a dict is filled in place, since the script may hold it too."""
        for owner, values in zip(self._owners, changed):
            for name, pickled in values.items():
                value, present = pickle.loads(pickled), vars(owner).get(name)
                if isinstance(present, list) and isinstance(value, list):
                    present[:] = value
                elif isinstance(present, (dict, set)) and type(present) is type(value):
                    present.clear()
                    present.update(value)
                else:
                    vars(owner)[name] = value


def _pickled(owner: object) -> dict[str, bytes]:
    found = {}
    for name, value in getattr(owner, "__dict__", {}).items():
        with contextlib.suppress(RecursionError, pickle.PicklingError, AttributeError):
            leaves = _first_leaves(value)
            if len(leaves) < _MAX_LEAVES and all(map(_is_scalar, leaves)):
                found[name] = pickle.dumps(value)
    return found


def _first_leaves(value: Any) -> list[Any]:
    return list(itertools.islice(_leaves(value), _MAX_LEAVES))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, (dict, list, tuple, set)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _is_scalar(value: Any) -> bool:
    if type(value) is torch.Tensor:
        return value.dim() == 0
    return value is None or isinstance(value, (str, numbers.Number))


def tensor_holder(owners: Iterable[object], model: torch.nn.Module) -> str | None:
    """The class of the first that has weights apart from the model's, such as their moving average."""
    own = {id(parameter) for parameter in model.parameters()}
    for owner in owners:
        attributes = getattr(owner, "__dict__", {}).values()
        for value in itertools.chain.from_iterable(map(_first_leaves, attributes)):
            tensors = value.parameters() if isinstance(value, torch.nn.Module) else [value]
            if any(torch.is_tensor(one) and one.dim() and id(one) not in own for one in tensors):
                return type(owner).__name__
    return None
