"""What the training loop needs of a backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch


@dataclass(frozen=True)
class MicroBatch:
    """One forward pass of one replica."""

    inputs: dict[str, torch.Tensor]
    loss: Callable[[torch.Tensor], torch.Tensor]
    """From the logits to this pass's part of the global batch's mean loss. The parts add up to that."""


@dataclass(frozen=True)
class Step:
    """The outcome of one optimiser step, alike on every rank."""

    loss: float
    grad_norm: float
    """Before clipping."""
    skipped: bool
    """fp16 overflowed, and the weights stayed as they were."""


class Engine(ABC):
    """A model with its optimiser, split over the gang. All ranks call each method together."""

    device: torch.device
    replica: int
    """This rank's place among the data-parallel replicas."""

    @abstractmethod
    def train_step(self, passes: Sequence[MicroBatch], lr: float) -> Step: ...

    @abstractmethod
    def logits(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        """A forward pass without dropout or gradients."""

    @abstractmethod
    def gather(self, value: Any) -> list[Any]:
        """Each replica's value."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def load(self, folder: Path) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Frees the model, and leaves the process groups for the next trial."""
