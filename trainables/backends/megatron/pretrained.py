"""Loads a model's weights from somebody's Megatron checkpoint, whatever layout wrote it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from megatron.core import dist_checkpointing

from sweeps.own.search_spaces import flatten

from ...models.architecture import Architecture
from . import names, shards

_OLD_MODULES = {
    "query_key_value": "linear_qkv",
    "attention.dense": "linear_proj",
    "dense_h_to_4h": "linear_fc1",
    "dense_4h_to_h": "linear_fc2",
    "post_attention_layernorm": "pre_mlp_layernorm",
    "post_attention_norm": "pre_mlp_layernorm",
    "input_norm": "input_layernorm",
    "final_norm": "final_layernorm",
    "pooler.dense": "pooler",
    "classification_head": "head",
}
_NEW_IN_A_FINETUNE = ("head", "pooler")


def load_pretrained(folder: Path, model: Architecture, chunks: Sequence[Any]) -> None:
    if (folder / "metadata.json").is_file():
        _load_distributed(folder, chunks)
    else:
        _load_by_rank(folder, model, chunks)


def _load_distributed(folder: Path, chunks: Sequence[Any]) -> None:
    """Each rank reads its own shards. A head is loaded only if the checkpoint has one of that shape."""
    stored = dist_checkpointing.load_tensors_metadata(str(folder))
    wanted = {}
    for index, chunk in enumerate(chunks):
        has_head = any(name[1] == "head" for name, _ in shards.named_parameters([chunk]))
        for name, shard in chunk.sharded_state_dict().items():
            if not isinstance(
                shard, dist_checkpointing.ShardedTensor | dist_checkpointing.mapping.ShardedTensorFactory
            ):
                continue
            if has_head and name.startswith("output_layer."):
                if shard.key not in stored:  # a pretrained BERT has its pooler beside the output layer
                    shard.key = shard.key.replace("output_layer.pooler", "pooler.dense")
                if shard.key not in stored or stored[shard.key].global_shape != shard.global_shape:
                    continue
            wanted[f"{index}/{name}"] = shard
    loaded = dist_checkpointing.load(wanted, str(folder))
    with torch.no_grad():
        for index, chunk in enumerate(chunks):
            for name, parameter in chunk.named_parameters():
                if f"{index}/{name}" in wanted:
                    parameter.copy_(loaded[f"{index}/{name}"])


class _Ignored:
    """Stands for each class that a checkpoint's pickle names, so that none of their code runs."""

    def __init__(self, *_: Any) -> None: ...

    def __setstate__(self, state: Any) -> None: ...


def _read(file: Path) -> dict[str, Any]:
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(file)
    placeholders: Any = [(type("Ignored", (_Ignored,), {}), name) for name in foreign]
    with torch.serialization.safe_globals(placeholders):
        state: dict[str, Any] = torch.load(file, map_location="cpu", mmap=True, weights_only=True)
    return state


def _load_by_rank(folder: Path, model: Architecture, chunks: Sequence[Any]) -> None:
    """The `mp_rank_TT` or `mp_rank_TT_PPP` layout. The files are mapped, and joined a tensor at a time."""
    ranks = [
        (re.fullmatch(r"mp_rank_(\d+)(?:_(\d+))?", path.name), path) for path in sorted(folder.iterdir())
    ]
    stages = 1 + max(int(match[2] or 0) for match, _ in ranks if match)
    pieces: dict[names.Name, dict[int, torch.Tensor]] = defaultdict(dict)
    version = 3.0
    for match, path in ranks:
        if match is None:
            continue
        state = _read(next(file for file in sorted(path.glob("*.pt")) if file.name.startswith("model")))
        version = state.get("checkpoint_version", 0)
        stored = [state[key] for key in sorted(state) if re.fullmatch(r"model\d*", key)]
        for virtual, weights in enumerate(stored):
            first_layer = (virtual * stages + int(match[2] or 0)) * model.layers // (stages * len(stored))
            for written, tensor in flatten(weights).items():
                if isinstance(tensor, torch.Tensor) and not re.match(r"lm_head|binary_head", written):
                    for old, new in _OLD_MODULES.items():
                        written = written.replace(old, new)
                    pieces[names.parse(written, first_layer)][int(match[1])] = tensor

    def whole(name: names.Name) -> torch.Tensor | None:
        found = pieces.get(name)
        if name[1] == "output_layer" and model.tied:
            found = pieces.get((None, "word_embeddings", "weight"))
        if found is None and name[1] not in _NEW_IN_A_FINETUNE:
            raise ValueError(f"{folder} has no {name[1]}.{name[2]} for layer {name[0]}. Check params.model.")
        if found is None or name[1] == "head":
            return None
        parts = [found[rank] for rank in sorted(found)]
        if name[1] == "linear_qkv":
            parts = [_reordered(model, part, version) for part in parts]
        return shards.join(model, name, parts)

    shards.fill(model, chunks, whole)


def _reordered(model: Architecture, shard: torch.Tensor, version: float) -> torch.Tensor:
    """Before version 2, a shard's rows went by (q, k, v) and then head, or by head, unit and (q, k, v)."""
    if version >= 2:
        return shard
    if version == 0:
        return torch.unflatten(shard, 0, (3, -1, model.head_size)).transpose(0, 1).flatten(0, 2)
    return torch.unflatten(shard, 0, (-1, model.head_size, 3)).transpose(1, 2).flatten(0, 2)
