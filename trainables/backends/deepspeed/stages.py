"""A Hugging Face model cut into the layers of a DeepSpeed pipeline. Each passes on `(hidden, mask)`."""

from collections.abc import Callable
from typing import Any

import torch
from deepspeed.pipe import TiedLayerSpec

from ...models.hugging_face import ModelSpec
from ..engine import last_tokens


class Part(torch.nn.Module):
    """Holds modules of the model, so that a stage owns their weights, and calls `function`."""

    def __init__(self, function: Callable[..., Any], *modules: torch.nn.Module) -> None:
        super().__init__()
        self.function = function
        self.held = torch.nn.ModuleList(modules)

    def forward(self, inputs: tuple[torch.Tensor, ...]) -> Any:
        return self.function(*inputs)


class Block(Part):
    """A transformer layer. The pipeline is cut so that each stage has equally many."""


def pipeline_layers(model: Any, spec: ModelSpec) -> list[Any]:
    return _decoder(model, spec) if spec.architecture.is_causal else _encoder(model)


def _encoder(model: Any) -> list[Any]:
    bert = model.base_model
    norm = getattr(bert.encoder, "ln", torch.nn.Identity())

    def embed(tokens: Any, mask: Any, segments: Any = None) -> Any:
        return bert.embeddings(input_ids=tokens, token_type_ids=segments), mask

    def block(layer: Any) -> Block:
        def forward(hidden: Any, mask: Any) -> Any:
            output = layer(hidden, (1 - mask[:, None, None].to(hidden.dtype)) * torch.finfo(hidden.dtype).min)
            return output[0] if isinstance(output, tuple) else output, mask

        return Block(forward, layer)

    head = torch.nn.Sequential(norm, bert.pooler, model.dropout, model.classifier)
    return [Part(embed, bert.embeddings), *map(block, bert.encoder.layer), Part(lambda x, _: head(x), head)]


def _decoder(model: Any, spec: ModelSpec) -> list[Any]:
    base, table = model.base_model, model.get_input_embeddings()
    is_llama = spec.architecture.is_llama_like

    def positions(hidden: torch.Tensor) -> torch.Tensor:
        return torch.arange(hidden.shape[1], device=hidden.device)[None]

    def block(layer: Any) -> Block:
        def forward(hidden: Any, mask: Any) -> Any:
            rotary = {"position_embeddings": base.rotary_emb(hidden, positions(hidden))} if is_llama else {}
            return layer(hidden, **rotary), mask

        return Block(forward, layer)

    middle: list[Part]
    if is_llama:
        norm, middle = base.norm, [*map(block, base.layers)]
    else:
        place = Part(lambda x, mask: (base.drop(x + base.wpe(positions(x))), mask), base.wpe, base.drop)
        norm, middle = base.ln_f, [place, *map(block, base.h)]
    first: Any = Part(lambda tokens, mask: (table(tokens), mask), table)
    if spec.is_classifier:
        last = [Part(lambda x, mask: model.score(norm(last_tokens(x, mask))), norm, model.score)]
    elif spec.architecture.tied:
        first = TiedLayerSpec("table", _Shared, table)
        last = [Part(lambda x, _: norm(x), norm), TiedLayerSpec("table", _Shared, table)]
    else:
        last = [Part(lambda x, _: model.lm_head(norm(x)), norm, model.lm_head)]
    return [first, *middle, *last]


class _Shared(torch.nn.Embedding):
    """The token table on both end stages.

    It tells its two uses apart itself: given a `forward_fn`, DeepSpeed silently leaves it out of checkpoints.
    """

    def __init__(self, table: torch.nn.Embedding) -> None:
        super().__init__(1, 1)
        self.weight, self.padding_idx = table.weight, table.padding_idx

    def forward(self, inputs: Any) -> Any:
        return (
            (super().forward(inputs[0]), inputs[1]) if isinstance(inputs, tuple) else inputs @ self.weight.T
        )
