"""Context parallelism by DeepSpeed's Ulysses attention.

To the engine, context ranks are more data-parallel ranks, whose gradients add up in the same way. That is
what lets it go together with AutoTP and ZeRO.
"""

import functools
from typing import Any

import torch
import transformers
from deepspeed.sequence.layer import DistributedAttention

from sweeps.own.search_spaces import Layout

from ..engine import Tensors


@functools.cache
def _group(tensor: int, context: int) -> Any:
    ranks = torch.arange(torch.distributed.get_world_size()).view(-1, context, tensor)
    return torch.distributed.new_subgroups_by_enumeration(ranks.transpose(1, 2).flatten(0, 1).tolist())[0]


def use_ulysses(model: Any, layout: Layout) -> None:
    group = _group(layout.tensor, layout.context)

    def attention(
        module: Any, query: Any, key: Any, value: Any, mask: Any, dropout: float, scaling: float, **_: Any
    ) -> tuple[torch.Tensor, None]:
        def local(*whole: torch.Tensor) -> torch.Tensor:
            q, k, v = (part.transpose(1, 2) for part in whole)
            attend = torch.nn.functional.scaled_dot_product_attention
            return attend(q, k, v, dropout_p=dropout, is_causal=True, scale=scaling).transpose(1, 2)

        key, value = (part.repeat_interleave(query.shape[1] // part.shape[1], 1) for part in (key, value))
        parts = (part.transpose(1, 2) for part in (query, key, value))
        return DistributedAttention(local, group, scatter_idx=2, gather_idx=1)(*parts, 0), None

    transformers.AttentionInterface.register("ulysses", attention)
    model.set_attn_implementation("ulysses")


def own_piece(batch: Tensors, layout: Layout) -> Tensors:
    """This rank's stretch of each sequence. Padding is on the right, so a causal model needs no mask."""
    tokens = batch["input_ids"]
    positions = torch.arange(tokens.shape[1], device=tokens.device).expand_as(tokens)
    place = torch.distributed.get_rank(_group(layout.tensor, layout.context))
    whole = {"input_ids": tokens, "position_ids": positions, "labels": batch["labels"]}
    return {name: tensor.chunk(layout.context, 1)[place] for name, tensor in whole.items()}
