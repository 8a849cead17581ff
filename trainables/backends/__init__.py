"""The engines that shard a model and take optimiser steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from sweeps.core.errors import Problem
from sweeps.core.task import Target
from sweeps.own.search_spaces import Layout, Misfit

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


def generation_misfits(layout: Layout) -> Iterator[Misfit]:
    """What keeps either backend from generating: each new token must pass all layers on the same ranks."""
    fix = "Use parallel.tensor, parallel.data or parallel.zero. Or rank by eval_loss, without params.metrics."
    for key in ("pipeline", "context"):
        if (size := getattr(layout, key)) > 1:
            yield Misfit(key, f"is {size}, and such a layout cannot generate answers", fix)
    if layout.sequence:
        yield Misfit("sequence", "is on, and such a layout cannot generate answers", fix)
