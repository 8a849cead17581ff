"""torch's fused attention for `megatron-bert`, to which transformers gives only one that keeps all scores."""

import functools
from typing import Any

import torch


def fuse_attention(model: Any, config: Any) -> None:
    """It leaves any other model alone."""
    if config.model_type == "megatron-bert" and not config.is_decoder:
        for name, module in model.named_modules():
            if name.endswith(".attention.self"):
                module.forward = functools.partial(_attend, module)


def _attend(
    module: Any, hidden_states: torch.Tensor, attention_mask: torch.Tensor | None = None, **_: Any
) -> tuple[torch.Tensor, None]:
    query, key, value = (
        layer(hidden_states).unflatten(-1, (-1, module.attention_head_size)).transpose(1, 2)
        for layer in (module.query, module.key, module.value)
    )
    attended = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, attention_mask, dropout_p=module.dropout.p * module.training
    )
    return attended.transpose(1, 2).flatten(2), None
