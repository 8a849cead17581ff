"""The engines that shard a model and take optimiser steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from sweeps.core.errors import Problem
from sweeps.core.task import Target

from ..models.architecture import Architecture
from ..params import TrainingParams
from .deepspeed import support as deepspeed_support
from .megatron import support as megatron_support


@dataclass(frozen=True)
class Backend:
    """A training library as the driver knows it, without importing it."""

    name: str
    problems: Callable[[TrainingParams, Target, Architecture | None, bool], Iterator[Problem]]
    """What it cannot do of a trial, given the model if that is known and whether it is a classifier."""

    def start(self, *arguments: Any) -> Any:
        """Makes the backend's engine. This is what imports the library."""
        return import_module(f".{self.name}.engine", __name__).start(*arguments)


BACKENDS = {
    "deepspeed": Backend("deepspeed", deepspeed_support.problems),
    "megatron": Backend("megatron", megatron_support.problems),
}
