"""Greedy generation in batches, on any backend that can run a model with a key-value cache."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch


class Decoder(Protocol):
    """A model with the key-value cache of one batch, which is padded on the left."""

    def next_logits(self, tokens: torch.Tensor, positions: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Reads further tokens, and gives each row's next logits. `mask` covers the cached ones too."""

    def keep(self, rows: torch.Tensor) -> None:
        """Drops the other rows from the cache."""


@dataclass
class Continuation:
    """A prompt, and the tokens that have been generated after it. A stop token is not among them."""

    prompt: Sequence[int]
    most_tokens: int
    tokens: list[int] = field(default_factory=list)


def greedy_passes(
    decoder: Decoder, batch: Sequence[Continuation], stops: Collection[int], device: torch.device
) -> Iterator[bool]:
    """Fills in the continuations, and yields after each pass. A row leaves the batch as soon as it ends."""
    width = max(len(one.prompt) for one in batch)
    padding = [width - len(one.prompt) for one in batch]
    padded = [[*[0] * count, *one.prompt] for count, one in zip(padding, batch, strict=True)]
    tokens = torch.tensor(padded, device=device)
    mask = (torch.arange(width) >= torch.tensor(padding)[:, None]).long().to(device)
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    while batch:
        tokens = decoder.next_logits(tokens, positions, mask).argmax(-1, keepdim=True)
        going = []
        for row, (one, token) in enumerate(zip(batch, tokens[:, 0].tolist(), strict=True)):
            if token not in stops:
                one.tokens.append(token)
                going += [row] * (len(one.tokens) < one.most_tokens)
        positions, mask = positions[:, -1:] + 1, torch.nn.functional.pad(mask, (0, 1), value=1)
        if 0 < len(going) < len(batch):
            decoder.keep(rows := torch.tensor(going, device=device))
            tokens, positions, mask = tokens[rows], positions[rows], mask[rows]
        batch = [batch[row] for row in going]
        yield True
