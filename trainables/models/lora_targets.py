"""Which layers a LoRA adapter goes on and how large it is, found without building the model."""

import dataclasses
from collections.abc import Iterable, Iterator

from sweeps.core.errors import Problem, suggest

from ..params import ALL_LINEAR, Lora
from .architecture import Architecture


def _names_layer(target: str, layer: str) -> bool:
    """As PEFT matches a list of targets."""
    return f".{layer}".endswith(f".{target}")


def is_target(lora: Lora, layer: str) -> bool:
    return lora.targets == ALL_LINEAR or any(_names_layer(target, layer) for target in lora.targets)


def unknown_targets(lora: Lora, layers: Iterable[str]) -> Iterator[Problem]:
    """PEFT would pass over a misspelt target in silence, if another one fits."""
    layers = list(layers)
    for target in () if lora.targets == ALL_LINEAR else lora.targets:
        if not any(_names_layer(target, layer) or _names_layer(layer, target) for layer in layers):
            cause = f"params.lora.targets has `{target}`, which is no linear layer of the model's blocks"
            known = dict.fromkeys(layer.rpartition(".")[2] for layer in layers)
            yield Problem(cause, suggest(target, known), ("params", "lora", "targets"))


def adapter_parameters(model: Architecture, lora: Lora, tensor_ranks: int) -> int:
    """On one tensor rank. A type that is not known is counted as a BERT."""
    layers = model.linear_layers or dataclasses.replace(model, family="bert").linear_layers
    assert layers
    adapted = [layer for name, layer in layers.items() if is_target(lora, name)]
    per_block = sum(layer.whole + layer.split // tensor_ranks for layer in adapted or layers.values())
    return lora.rank * model.layers * per_block
