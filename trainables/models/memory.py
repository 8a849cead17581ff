"""An estimate of the memory of the fullest rank, from the sizes alone."""

import dataclasses

from sweeps.core.task import Target
from sweeps.own.search_spaces import Layout

from ..params import Lora, TrainingParams
from .architecture import Architecture

_ACTIVATIONS_PER_LAYER = 17
"""Values kept for each token and unit of width, with an attention kernel that keeps no scores."""
_LARGEST_BUCKET = 500_000_000
"""DeepSpeed's default."""


def parameters_per_rank(model: Architecture, target: Target, has_lm_head: bool) -> int:
    """The fullest rank's parameters before ZeRO. Of a classifier's head, only BERT's pooler counts."""
    layout, width = target.layout, model.hidden
    is_llama = model.is_llama_like
    attended = (model.heads + 2 * model.kv_heads) * model.head_size
    sharded = width * (attended + model.heads * model.head_size + model.ffn * (3 if is_llama else 2))
    sharded += 0 if is_llama else attended + model.ffn
    layer = sharded // layout.tensor + width * (2 if is_llama else 6)
    table = model.vocab * width // (layout.tensor if target.backend == "megatron" else 1)
    first = table + (0 if is_llama else (model.positions + model.segments) * width)
    last = width * (1 if is_llama else 2) + (0 if model.is_causal else width * width)
    if has_lm_head and (layout.pipeline > 1 or not model.tied):
        last += table
    ends = first + last if layout.pipeline == 1 else max(first, last)
    return layer * model.layers // layout.pipeline + ends


def parameters_in_all(model: Architecture) -> int:
    return parameters_per_rank(model, Target("", Layout(), ""), has_lm_head=model.is_causal)


def gradient_bucket(layout: Layout, stage: int, trained: int) -> int:
    """The values in the buffer through which DeepSpeed's ZeRO reduces gradients, or 0 if it needs none."""
    has_none = stage == 0 or (stage == 1 and layout.data * layout.context == 1)
    return 0 if has_none else min(trained, _LARGEST_BUCKET)


def estimate(
    model: Architecture, params: TrainingParams, target: Target, has_lm_head: bool
) -> dict[str, int]:
    """The fullest rank's bytes by kind. Other buffers of the libraries and the runtime come on top."""
    layout = target.layout
    whole = parameters_per_rank(model, target, has_lm_head)
    trained = _adapter_parameters(model, params.lora, layout.tensor) if params.lora else whole
    size = 4 if params.precision == "fp32" or (params.precision == "auto" and target.device == "cpu") else 2
    is_deepspeed = target.backend == "deepspeed"
    stage = params.zero_stage(layout, is_mixed=size == 2) if is_deepspeed else layout.zero
    # Adam's two moments, and master weights in mixed precision or under DeepSpeed's ZeRO.
    optimiser = 8 + (4 if size == 2 or (is_deepspeed and stage) else 0)

    def share(from_stage: int, count: int = trained) -> int:
        return count // (layout.data * layout.context if stage >= from_stage else 1)

    tokens = params.pass_size(layout) * params.max_length // layout.context
    # A first stage holds as many passes in flight as there are stages, so the pipeline saves nothing here.
    kept = (
        model.layers + _ACTIVATIONS_PER_LAYER if params.recompute else model.layers * _ACTIVATIONS_PER_LAYER
    )
    split = layout.tensor if layout.sequence else 17 / (5 + 12 / layout.tensor)
    logits = tokens * model.vocab * (size + 8) if has_lm_head else 0
    gradients = (share(2) + gradient_bucket(layout, stage, trained)) * size if is_deepspeed else share(2) * 4
    return {
        **({"frozen_weights": share(3, whole) * size} if params.lora else {}),
        "weights": share(3) * size,
        "gradients": gradients,
        "optimizer": share(1) * optimiser,
        "activations": int(tokens * model.hidden * kept * size / split) + logits,
    }


def _adapter_parameters(model: Architecture, lora: Lora, tensor_ranks: int) -> int:
    """The adapters' values on one tensor rank. A type that is not known is counted as a BERT."""
    layers = model.linear_layers or dataclasses.replace(model, family="bert").linear_layers
    assert layers
    adapted = [layer for name, layer in layers.items() if lora.is_target(name)]
    per_block = sum(layer.whole + layer.split // tensor_ranks for layer in adapted or layers.values())
    return lora.rank * model.layers * per_block
