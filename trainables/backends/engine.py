"""`Engine`, the interface through which the training loop uses a backend."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sweeps.own.search_spaces import Layout

from ..data.batches import Array, Batch, even_out
from .generation import Continuation, Decoder, greedy_passes

Tensors = dict[str, torch.Tensor]

Measure = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
"""From logits and labels to something that adds up over pieces of a batch or of a sequence."""


@dataclass(frozen=True)
class Step:
    """The outcome of one optimiser step, alike on every rank."""

    loss: float
    grad_norm: float
    """Before clipping."""
    skipped: bool
    """The gradients overflowed, and the weights stayed as they were."""


class Engine(ABC):
    """A model with its optimiser, split over the gang. All ranks call each method together."""

    layout: Layout
    device: torch.device
    replica: int
    """This rank's place among the data-parallel replicas."""
    owns_loss: bool
    """Has logits, and is the first of the tensor ranks that have the same ones."""
    length_multiple: int = 1
    adapted: Any = None
    """The PEFT model, in a trial with LoRA."""
    _is_fp16: bool
    _takes_places = False
    """Whether it can compute logits only at the `places` of a pass: see `Batch.at_labels`."""

    def train_step(self, passes: Sequence[Batch], loss: Measure, lr: float) -> Step:
        """Takes one optimiser step. `loss` gives a pass's part of the global batch's loss."""
        total = torch.zeros((), device=self.device)

        def counted(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            part = loss(logits, labels)
            total.add_(part.detach())
            return part

        grad_norm, skipped = self._train(self._tensors(self._shaped(passes)), counted, lr)
        if self.layout.ranks > self.layout.tensor:
            total = total if self.owns_loss else torch.zeros_like(total)
            torch.distributed.all_reduce(total)
        value = total.item()
        # Outside fp16, a loss that is not finite is no overflow that a later step could recover from.
        return Step(value, grad_norm, skipped and (self._is_fp16 or math.isfinite(value)))

    @torch.no_grad()
    def measure(self, passes: Sequence[Batch], measure: Measure, examples: int) -> Array:
        """Evaluates. `measure` has a row for each row of labels, and all ranks get their sums by example."""
        own: list[tuple[Array, torch.Tensor]] = []
        # A pipeline takes many passes at a time to stay busy; more than that would only add padding.
        size = 1 if self.layout.pipeline == 1 else 4 * self.layout.pipeline
        for start in range(0, len(passes), size):
            shaped = self._shaped(passes[start : start + size])
            results = self._evaluate(self._tensors(shaped), measure)
            if self.owns_loss:
                own += [(one.rows, values) for one, values in zip(shaped, results, strict=True)]
        on_host = [(rows, values.cpu().double().numpy()) for rows, values in own]  # no pass waits for this
        parts = [part for gathered in self.gather(on_host) for part in gathered]
        table = np.zeros((examples + 1, parts[0][1].shape[1]))  # fillers land in the last row
        for rows, values in parts:
            np.add.at(table, rows, values)
        return table[:-1]

    @torch.no_grad()
    def generate(self, wanted: Sequence[Continuation], stops: Collection[int], size: int) -> list[list[int]]:
        """The greedy tokens after each prompt, on all ranks. A replica takes `size` prompts at once."""
        order = sorted(range(len(wanted)), key=lambda index: len(wanted[index].prompt))
        own = order[self.replica :: self.layout.data]

        def passes(batch: Sequence[Continuation]) -> Iterator[bool]:
            with self._decoding() as decoder:
                yield from greedy_passes(decoder, batch, stops, self.device)

        batches = (
            [wanted[index] for index in own[start : start + size]] for start in range(0, len(own), size)
        )
        steps = itertools.chain.from_iterable(map(passes, batches))
        is_busy = True
        while is_busy:
            is_busy = next(steps, False)
            if self.layout.zero == 3:  # each pass gathers weights from all replicas, so none may sit it out
                if not is_busy:
                    list(passes([Continuation([0], 1)]))
                is_busy = any(self.gather(is_busy))
        made = dict(
            one for part in self.gather([(index, wanted[index].tokens) for index in own]) for one in part
        )
        return [made[index] for index in range(len(wanted))]

    def gather(self, value: Any) -> list[Any]:
        """Each rank's value."""
        values = [value] * self.layout.ranks
        if len(values) > 1:
            torch.distributed.all_gather_object(values, value)
        return values

    def _shaped(self, passes: Sequence[Batch]) -> list[Batch]:
        layout = self.layout
        if layout.pipeline == 1:
            even = [even_out([one], self.length_multiple, 1)[0] for one in passes]
        else:
            even = even_out(
                passes, self.length_multiple, layout.pipeline if layout.virtual_pipeline > 1 else 1
            )
        return [one.at_labels() for one in even] if self._takes_places else even

    def _tensors(self, passes: Sequence[Batch]) -> list[Tensors]:
        return [
            {
                name: torch.from_numpy(array).to(self.device, non_blocking=True)
                for name, array in one.arrays.items()
            }
            for one in passes
        ]

    @abstractmethod
    def _train(self, passes: list[Tensors], loss: Measure, lr: float) -> tuple[float, bool]:
        """Steps on the sum of `loss` over all passes of all ranks. Returns `grad_norm` and `skipped`."""

    @abstractmethod
    def _evaluate(self, passes: list[Tensors], measure: Measure) -> list[torch.Tensor]:
        """`measure` of each pass, where this rank has logits."""

    @abstractmethod
    def _decoding(self) -> AbstractContextManager[Decoder]:
        """The model in evaluation, with an empty cache. See `generation_misfits` for the layouts."""

    @abstractmethod
    def seed_dropout(self, seed: int) -> None:
        """Seeds dropout: alike on ranks that hold copies of the same activations, and else differently."""

    @abstractmethod
    def whole_weights(self) -> Tensors | None:
        """The unsharded weights under Hugging Face's names, on rank 0."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def load(self, folder: Path) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Frees the model, and leaves the process groups for the next trial."""


def last_tokens(values: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Each row's values at its last token, which is where a causal model has seen all of it."""
    return values[torch.arange(len(values), device=values.device), mask.sum(dim=1) - 1]


def gather_on_first(weights: Tensors, device: torch.device) -> Tensors | None:
    """All ranks' weights together, in rank 0's host memory. They cross `device` one at a time."""
    listings: list[Any] = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(listings, [(name, w.shape, w.dtype) for name, w in weights.items()])
    if torch.distributed.get_rank():
        for weight in weights.values():
            torch.distributed.send(weight.to(device).contiguous(), 0)
        return None
    whole = {name: weight.cpu() for name, weight in weights.items()}
    for rank, listing in enumerate(listings[1:], 1):
        for name, shape, dtype in listing:
            weight = torch.empty(shape, dtype=dtype, device=device)
            torch.distributed.recv(weight, rank)
            whole[name] = weight.cpu()
    return whole
