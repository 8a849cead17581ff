"""Megatron's GPT and BERT models, with a classifier's head and what they lack without TransformerEngine."""

import contextlib
from functools import partial
from typing import Any

import torch
from megatron.core import parallel_state, tensor_parallel
from megatron.core.fusions.fused_bias_dropout import get_bias_dropout_add
from megatron.core.models.gpt import gpt_layer_specs
from megatron.core.models.gpt.gpt_model import GPTModel
from megatron.core.transformer.enums import AttnMaskType
from megatron.core.transformer.transformer_block import TransformerBlockSubmodules, get_num_layers_to_build
from megatron.core.transformer.transformer_layer import TransformerLayer

from ..engine import Tensors, last_tokens
from .config import Setup
from .internals import Bert, scale_rope_as_llama3


class Head(torch.nn.Linear):
    """A classifier's head, in place of the output layer. Every tensor rank computes all of it."""

    def __init__(self, config: Any, labels: int, is_pooled: bool, dropout: float) -> None:
        super().__init__(config.hidden_size, labels, bias=is_pooled)
        self._is_sequence_split = config.sequence_parallel
        self.pooler = torch.nn.Linear(config.hidden_size, config.hidden_size) if is_pooled else None
        self.dropout = torch.nn.Dropout(dropout)

    def forward(self, hidden: torch.Tensor, **_: Any) -> Any:  # type: ignore[override]
        if self._is_sequence_split:
            hidden = tensor_parallel.gather_from_sequence_parallel_region(
                hidden, tensor_parallel_output_grad=False
            )
        if self.pooler:
            hidden = self.dropout(self.pooler(hidden[:1]).tanh())
        return super().forward(hidden), None


class _Unchanged(torch.nn.Module):
    def forward(self, hidden_states: torch.Tensor) -> torch.Tensor:
        return hidden_states


def build_chunk(setup: Setup, config: Any, labels: int | None, stage: int | None) -> Any:
    """This rank's part of the model, for one virtual stage. `labels` makes it a classifier."""
    model = setup.model
    shared = {
        "config": config,
        "transformer_layer_spec": _block_spec(setup, config, stage),
        "vocab_size": setup.padded_vocab,
        "max_sequence_length": model.positions,
        "pre_process": parallel_state.is_pipeline_first_stage(ignore_virtual=False, vp_stage=stage),
        "post_process": parallel_state.is_pipeline_last_stage(ignore_virtual=False, vp_stage=stage),
        "parallel_output": False,
        "vp_stage": stage,
    }
    if model.is_causal:
        is_tied = model.tied and labels is None
        chunk = GPTModel(share_embeddings_and_output_weights=is_tied, **shared, **_rotary(model.config))
        if (rope := model.config.get("rope_parameters")) and rope["rope_type"] == "llama3":
            scale_rope_as_llama3(chunk.rotary_pos_emb, rope)
    else:
        chunk = Bert(Norm, num_tokentypes=model.segments, add_binary_head=False, **shared)
    if chunk.pre_process:
        chunk.embedding.embedding_dropout.p = model.config.get("embd_pdrop", config.hidden_dropout)
        if model.family != "gpt2" and (pad := model.config.get("pad_token_id")) is not None:
            chunk.embedding.word_embeddings.register_forward_hook(partial(_detach_padding, pad % model.vocab))
    if labels is not None and chunk.post_process:
        own = model.config.get("classifier_dropout") if model.family == "bert" else None
        dropout = config.hidden_dropout if own is None else own
        chunk.output_layer = Head(config, labels, is_pooled=not model.is_causal, dropout=dropout)
        chunk.lm_head = _Unchanged()
    return chunk


def _detach_padding(pad: int, table: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> torch.Tensor:
    """As `padding_idx` does in transformers. It matters where that token also ends a chat's turns."""
    is_padding = inputs[0] == pad
    if table.reduce_scatter_embeddings:
        is_padding = is_padding.T.chunk(table.tp_group.size())[table.tp_group.rank()]
    return torch.where(is_padding[..., None], output.detach(), output)


def _rotary(config: dict[str, Any]) -> dict[str, Any]:
    if not (rope := config.get("rope_parameters")):
        return {}
    return {"position_embedding_type": "rope", "rotary_base": rope["rope_theta"]}


def forward(setup: Setup, chunk: Any, batch: Tensors) -> Any:
    """The chunk's output: hidden states, or on the last stage what `logits` takes."""
    if setup.model.is_causal:
        return chunk(batch["input_ids"], batch["position_ids"], None)
    segments = batch.get("token_type_ids", torch.zeros_like(batch["input_ids"]))
    output = chunk(batch["input_ids"], batch["attention_mask"], segments)
    return output[0] if isinstance(output, tuple) else output


def logits(setup: Setup, output: torch.Tensor, batch: Tensors) -> torch.Tensor:
    """The logits in the last stage's `output`, as the Hugging Face model would give them."""
    if batch["labels"].ndim == 2:
        return output[..., : setup.model.vocab]
    return last_tokens(output, batch["attention_mask"]) if setup.model.is_causal else output[:, 0]


def _block_spec(setup: Setup, config: Any, stage: int | None) -> Any:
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
        is_forked = self._config.sequence_parallel  # then the block has forked the random state already
        with contextlib.nullcontext() if is_forked else tensor_parallel.get_cuda_rng_tracker().fork():
            attended = torch.nn.functional.scaled_dot_product_attention(q, k, v, **options)
        return attended.permute(2, 0, 1, 3).flatten(2).contiguous()


class PostNormLayer(TransformerLayer):
    """A layer that normalises after each residual, as Hugging Face's BERT does.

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
