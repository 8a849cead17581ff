"""Moves whole tensors into a rank's shards and back, one at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from megatron.core import parallel_state

from ...models.architecture import Architecture
from ..engine import Tensors
from . import names
from .networks import Head

_SPLIT_BY_ROW = ("word_embeddings", "output_layer", "linear_qkv", "linear_fc1")
_SPLIT_BY_COLUMN = ("linear_proj", "linear_fc2")


def named_parameters(chunks: Sequence[Any]) -> Iterator[tuple[names.Name, torch.nn.Parameter]]:
    for chunk in chunks:
        block = chunk.decoder if hasattr(chunk, "decoder") else chunk.encoder
        has_head = isinstance(getattr(chunk, "output_layer", None), Head)
        for written, parameter in chunk.named_parameters():
            layer, module, kind = names.parse(written, block.layers[0].layer_number - 1)
            yield (layer, "head" if has_head and module == "output_layer" else module, kind), parameter


def _axis(name: names.Name) -> int | None:
    _, module, kind = name
    return 0 if module in _SPLIT_BY_ROW else 1 if module in _SPLIT_BY_COLUMN and kind == "weight" else None


def _halves(model: Architecture, name: names.Name) -> int:
    """Each shard of a gated layer has its part of the gate, and then its part of the values."""
    return 2 if model.is_llama_like and name[1] == "linear_fc1" else 1


def mark(chunks: Sequence[Any]) -> None:
    """Marks the sharded weights for the gradient norm. Megatron does so only if it initialises them."""
    for name, parameter in named_parameters(chunks):
        axis = _axis(name)
        marks = {"tensor_model_parallel": axis is not None, "partition_dim": -1 if axis is None else axis}
        vars(parameter).update(marks, partition_stride=1)


def join(model: Architecture, name: names.Name, shards: Sequence[torch.Tensor]) -> torch.Tensor:
    axis = _axis(name)
    if axis is None or len(shards) == 1:
        return shards[0]
    halves = zip(*(shard.chunk(_halves(model, name)) for shard in shards), strict=True)
    return torch.cat([piece for half in halves for piece in half], axis)


@torch.no_grad()
def fill(
    model: Architecture, chunks: Sequence[Any], whole: Callable[[names.Name], torch.Tensor | None]
) -> None:
    """Sets each parameter to its shard of `whole`, or leaves it where that is None."""
    size = parallel_state.get_tensor_model_parallel_world_size()
    rank = parallel_state.get_tensor_model_parallel_rank()
    for name, parameter in named_parameters(chunks):
        tensor, axis = whole(name), _axis(name)
        if tensor is None:
            continue
        if name[1] in ("word_embeddings", "output_layer") and len(tensor) >= model.vocab:
            tensor = tensor[: model.vocab][rank * len(parameter) : (rank + 1) * len(parameter)]
            tensor = torch.nn.functional.pad(tensor, (0, 0, 0, len(parameter) - len(tensor)))
        elif axis is not None:
            tensor = torch.cat(
                [half.tensor_split(size, axis)[rank] for half in tensor.chunk(_halves(model, name))]
            )
        if tensor.shape != parameter.shape:
            raise ValueError(
                f"the stored {name[1]}.{name[2]} gives a shard of shape {tuple(tensor.shape)}, but the model "
                f"needs {tuple(parameter.shape)}. Make the sizes in params.model those of the checkpoint."
            )
        parameter.copy_(tensor)


def collect(model: Architecture, chunks: Sequence[Any]) -> Tensors:
    """This stage's whole weights under Hugging Face's names, on the first rank that holds the stage."""
    group = parallel_state.get_tensor_model_parallel_group()
    is_first = group.rank() == 0 and parallel_state.get_data_parallel_rank(with_context_parallel=True) == 0
    weights: Tensors = {}
    for name, parameter in named_parameters(chunks):
        shards = [torch.empty_like(parameter) for _ in range(group.size())]
        torch.distributed.all_gather(shards, parameter.detach(), group=group)
        if is_first:
            weights |= names.to_hugging_face(model, name, join(model, name, shards).cpu())
    return weights
