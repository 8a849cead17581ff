"""A key-value cache for Megatron's GPT model. Its own needs CUDA, and prompts that are all equally long."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from ...models.shortcuts import LabelledPositions


class CachedModel:
    """A whole or tensor-parallel `chunk` as a `Decoder`. `labelled` is on its output layer."""

    def __init__(self, chunk: Any, labelled: LabelledPositions, vocab: int) -> None:
        self._chunk, self._labelled, self._vocab = chunk, labelled, vocab
        self._cache: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._cached_tokens = 0

    @contextlib.contextmanager
    def installed(self) -> Iterator["CachedModel"]:
        """Puts the cache into each layer's attention, and has RoPE go on after the cached tokens."""
        with contextlib.ExitStack() as stack:
            for number, layer in enumerate(self._chunk.decoder.layers):
                attend = functools.partial(self._attend, number)
                stack.enter_context(mock.patch.object(layer.self_attention.core_attention, "forward", attend))
            if rotary := getattr(self._chunk, "rotary_pos_emb", None):
                stack.enter_context(rotary.register_forward_pre_hook(self._offset, with_kwargs=True))
            yield self

    def next_logits(self, tokens: torch.Tensor, positions: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        (rows, new), length = tokens.shape, mask.shape[1]
        keys = torch.arange(length, device=mask.device)
        queries = keys[-new:, None]
        # Padding attends to itself, or its softmax would be over nothing.
        self._mask = ((keys < queries) & mask.bool()[:, None, None]) | (keys == queries)
        self._cached_tokens = length - new
        self._labelled.places = torch.arange(1, rows + 1, device=mask.device) * new - 1
        logits: torch.Tensor = self._chunk(tokens, positions, None)[:, 0, : self._vocab]
        return logits

    def keep(self, rows: torch.Tensor) -> None:
        self._cache = {layer: (keys[rows], values[rows]) for layer, (keys, values) in self._cache.items()}

    def _offset(self, rotary: Any, arguments: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Padding shifts a row's positions, which changes nothing since RoPE sees only their distances."""
        return arguments, keywords | {"offset": self._cached_tokens}

    def _attend(self, layer: int, query: Any, key: Any, value: Any, *_: Any, **__: Any) -> torch.Tensor:
        q, k, v = (part.permute(1, 2, 0, 3) for part in (query, key, value))
        if layer in self._cache:
            k, v = (torch.cat(parts, dim=2) for parts in zip(self._cache[layer], (k, v), strict=True))
        self._cache[layer] = k, v
        attended = torch.nn.functional.scaled_dot_product_attention(
            q, k, v, self._mask, enable_gqa=q.shape[1] != k.shape[1]
        )
        return attended.permute(2, 0, 1, 3).flatten(2).contiguous()
