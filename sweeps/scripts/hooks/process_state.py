"""The global generators of a training process, and samples of its model's weights."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator

import numpy
import torch

_ACCELERATORS = ("cuda", "npu", "xpu")
_SAMPLES_OF_A_TENSOR = 8


class RandomState:
    """The state of the global generators. Data loading draws from none on a device."""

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


def seeded() -> None:
    """Seeds the global generators that data loading draws from."""
    random.seed(0)
    numpy.random.seed(0)
    torch.default_generator.manual_seed(0)


def weight_samples(model: torch.nn.Module) -> list[float]:
    """A few exact values of each parameter that this process holds whole."""
    return [
        float(value)
        for parameter in model.parameters()
        if type(parameter.data) is torch.Tensor and not (parameter.is_meta or parameter.is_complex())
        for values in [parameter.data.flatten()]
        for value in values[:: max(1, len(values) // _SAMPLES_OF_A_TENSOR)].tolist()
    ]
