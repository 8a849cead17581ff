"""Converts whole tensors between Hugging Face's names and forms, and Megatron's."""

import re
from collections.abc import Mapping

import torch

from ...models.architecture import Architecture
from ..engine import Tensors

_BERT = {
    "word_embeddings": "bert.embeddings.word_embeddings",
    "position_embeddings": "bert.embeddings.position_embeddings",
    "tokentype_embeddings": "bert.embeddings.token_type_embeddings",
    "linear_qkv": " ".join(
        f"bert.encoder.layer.#.attention.self.{part}" for part in ("query", "key", "value")
    ),
    "linear_proj": "bert.encoder.layer.#.attention.output.dense",
    "linear_fc1": "bert.encoder.layer.#.intermediate.dense",
    "linear_fc2": "bert.encoder.layer.#.output.dense",
    "pooler": "bert.pooler.dense",
    "head": "classifier",
}
_MODULES = {
    "bert": _BERT
    | {
        "input_layernorm": "bert.encoder.layer.@.output.LayerNorm",
        "pre_mlp_layernorm": "bert.encoder.layer.#.attention.output.LayerNorm",
        "final_layernorm": "bert.encoder.layer.@.output.LayerNorm",
    },
    "megatron-bert": _BERT
    | {
        "input_layernorm": "bert.encoder.layer.#.attention.ln",
        "pre_mlp_layernorm": "bert.encoder.layer.#.ln",
        "final_layernorm": "bert.encoder.ln",
    },
    "gpt2": {
        "word_embeddings": "transformer.wte",
        "position_embeddings": "transformer.wpe",
        "input_layernorm": "transformer.h.#.ln_1",
        "linear_qkv": "transformer.h.#.attn.c_attn",
        "linear_proj": "transformer.h.#.attn.c_proj",
        "pre_mlp_layernorm": "transformer.h.#.ln_2",
        "linear_fc1": "transformer.h.#.mlp.c_fc",
        "linear_fc2": "transformer.h.#.mlp.c_proj",
        "final_layernorm": "transformer.ln_f",
        "output_layer": "lm_head",
        "head": "score",
    },
    "llama": {
        "word_embeddings": "model.embed_tokens",
        "input_layernorm": "model.layers.#.input_layernorm",
        "linear_qkv": " ".join(f"model.layers.#.self_attn.{part}_proj" for part in "qkv"),
        "q_layernorm": "model.layers.#.self_attn.q_norm",
        "k_layernorm": "model.layers.#.self_attn.k_norm",
        "linear_proj": "model.layers.#.self_attn.o_proj",
        "pre_mlp_layernorm": "model.layers.#.post_attention_layernorm",
        "linear_fc1": "model.layers.#.mlp.gate_proj model.layers.#.mlp.up_proj",
        "linear_fc2": "model.layers.#.mlp.down_proj",
        "final_layernorm": "model.norm",
        "output_layer": "lm_head",
        "head": "score",
    },
}
"""The Hugging Face modules that make up each of Megatron's. `#` is the layer, and `@` the one before."""

Name = tuple[int | None, str, str]
"""A tensor's layer in the whole model, its module as Megatron calls it, and `weight` or `bias`."""


def parse(name: str, first_layer: int = 0) -> Name:
    """Reads the name of a parameter of a chunk, in the local spelling or in TransformerEngine's."""
    name = name.replace("linear_qkv.layer_norm_", "input_layernorm.")
    *_, module, kind = name.replace("linear_fc1.layer_norm_", "pre_mlp_layernorm.").split(".")
    layer = re.search(r"layers\.(\d+)\.", name)
    return first_layer + int(layer[1]) if layer else None, module, kind


def _sources(model: Architecture, name: Name) -> list[str]:
    layer, module, kind = name
    layer = model.layers if layer is None else layer
    pattern = _MODULES["llama" if model.is_llama_like else model.family][module]
    written = pattern.replace("#", str(layer)).replace("@", str(layer - 1))
    written = written.replace("encoder.layer.-1.output", "embeddings")
    return [f"{source}.{kind}" for source in written.split()]


def _is_transposed(model: Architecture, name: Name) -> bool:
    return model.family == "gpt2" and name[1].startswith("linear") and name[2] == "weight"


def to_megatron(model: Architecture, name: Name, weights: Mapping[str, torch.Tensor]) -> torch.Tensor:
    parts = [
        weights[source].T if _is_transposed(model, name) else weights[source]
        for source in _sources(model, name)
    ]
    if name[1] == "linear_qkv":  # Megatron keeps each group's queries, key and value together
        parts = list(parts[0].chunk(3)) if len(parts) == 1 else parts
        return torch.cat([part.unflatten(0, (model.kv_heads, -1)) for part in parts], 1).flatten(0, 1)
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def to_hugging_face(model: Architecture, name: Name, whole: torch.Tensor) -> Tensors:
    sources = _sources(model, name)
    if name[1] == "linear_qkv":
        sizes = [model.head_size * heads for heads in (model.heads // model.kv_heads, 1, 1)]
        whole = torch.cat(
            [part.flatten(0, 1) for part in whole.unflatten(0, (model.kv_heads, -1)).split(sizes, 1)]
        )
        parts = whole.split([size * model.kv_heads for size in sizes]) if len(sources) == 3 else (whole,)
    else:
        unpadded = whole[: model.vocab] if name[1] in ("word_embeddings", "output_layer") else whole
        parts = unpadded.chunk(len(sources))
    turned = (part.T if _is_transposed(model, name) else part for part in parts)
    return {source: part.contiguous().clone() for source, part in zip(sources, turned, strict=True)}
