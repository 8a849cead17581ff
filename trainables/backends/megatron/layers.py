"""Megatron's transformer layers, with the parts that it lacks without TransformerEngine."""

from typing import Any

import torch
from megatron.core import tensor_parallel
from megatron.core.fusions.fused_bias_dropout import get_bias_dropout_add
from megatron.core.models.gpt import gpt_layer_specs
from megatron.core.transformer.enums import AttnMaskType
from megatron.core.transformer.transformer_block import TransformerBlockSubmodules, get_num_layers_to_build
from megatron.core.transformer.transformer_layer import TransformerLayer

from .config import Setup


def block_spec(setup: Setup, config: Any, stage: int | None) -> Any:
    if setup.uses_transformer_engine:
        spec = gpt_layer_specs.get_gpt_layer_with_transformer_engine_spec(qk_layernorm=config.qk_layernorm)
    else:
        spec = gpt_layer_specs.get_gpt_layer_local_spec()
        spec.submodules.input_layernorm = spec.submodules.pre_mlp_layernorm = Norm
        attention = spec.submodules.self_attention.submodules
        attention.core_attention = Attention
        if config.qk_layernorm:
            attention.q_layernorm = attention.k_layernorm = Norm
    if setup.model.family == "bert":
        spec.module = PostNormLayer
    if not setup.model.is_causal:
        spec.submodules.self_attention.params = {"attn_mask_type": AttnMaskType.padding}
    return TransformerBlockSubmodules([spec] * get_num_layers_to_build(config, stage), layer_norm=Norm)


class Norm:
    """torch's norms. Megatron's wrapper of them refuses sequence parallelism."""

    def __new__(cls, config: Any, hidden_size: int, eps: float) -> Any:
        norm = (torch.nn.RMSNorm if config.normalization == "RMSNorm" else torch.nn.LayerNorm)(
            hidden_size, eps
        )
        for parameter in norm.parameters():
            # Each rank then sees a part of the sequence. Untagged, the gradients are silently not added up.
            parameter.sequence_parallel = config.sequence_parallel  # type: ignore[attr-defined]
        return norm


class Attention(torch.nn.Module):
    """torch's fused attention. Megatron's own keeps all the scores, which long sequences cannot afford."""

    def __init__(self, config: Any, attn_mask_type: Any, **_: Any) -> None:
        super().__init__()
        self._config = config
        self._is_causal = attn_mask_type == AttnMaskType.causal

    def forward(self, query: Any, key: Any, value: Any, padding: Any, **_: Any) -> torch.Tensor:
        q, k, v = (part.permute(1, 2, 0, 3) for part in (query, key, value))
        options = {
            "attn_mask": None if self._is_causal else ~padding,
            "dropout_p": self._config.attention_dropout * self.training,
            "is_causal": self._is_causal,
            "enable_gqa": q.shape[1] != k.shape[1],
        }
        attend = torch.nn.functional.scaled_dot_product_attention
        if self._config.sequence_parallel:  # the block has forked the random state already
            return attend(q, k, v, **options).permute(2, 0, 1, 3).flatten(2).contiguous()
        with tensor_parallel.get_cuda_rng_tracker().fork():
            return attend(q, k, v, **options).permute(2, 0, 1, 3).flatten(2).contiguous()


class PostNormLayer(TransformerLayer):
    """Hugging Face's BERT normalises after each residual.

    That is Megatron's order, shifted by one norm, with each residual starting from the norm's output.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._normed: list[torch.Tensor] = []
        for norm in (self.input_layernorm, self.pre_mlp_layernorm):
            norm.register_forward_hook(lambda module, inputs, output: self._normed.append(output))
        self.self_attn_bda = self.mlp_bda = self._add_to_normed

    def _add_to_normed(self, training: bool, fused: bool) -> Any:
        add = get_bias_dropout_add(training, fused)
        return lambda output, residual, dropout: add(output, self._normed.pop(), dropout)
