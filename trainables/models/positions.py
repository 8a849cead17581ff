"""Hooks with which a model computes its last layers only at the positions that the loss reads."""

from typing import Any

import torch

from .architecture import ENCODERS


class FirstToken:
    """Makes an encoder's last `layer` drop all tokens but the first, from its module `cut` on."""

    def __init__(self, layer: torch.nn.Module, cut: torch.nn.Module) -> None:
        self._length = 0
        """Of the pass, once it has been cut."""
        # A recomputation does not run the hooks of the layer itself.
        layer.get_submodule("attention").register_forward_pre_hook(self._begin)
        cut.register_forward_pre_hook(self._cut)
        # Dropout still draws for all tokens, so that a seed gives what it does in the plain model.
        for module in layer.modules():
            if isinstance(module, torch.nn.Dropout) and module.p:
                module.register_forward_pre_hook(self._widen)
                module.register_forward_hook(self._narrow)

    def _begin(self, attention: Any, inputs: Any) -> None:
        self._length = 0

    def _cut(self, module: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
        self._length = inputs[0].shape[1]
        return tuple(one[:, :1].contiguous() for one in inputs)

    def _widen(self, dropout: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor | None:
        return inputs[0].repeat(1, self._length, 1) if self._length and dropout.training else None

    def _narrow(self, dropout: Any, inputs: Any, output: torch.Tensor) -> torch.Tensor | None:
        return output[:, :1].contiguous() if self._length and dropout.training else None


def keep_first_token(model: Any, config: Any) -> None:
    """For a classifier. It leaves alone any but the encoders whose head reads only the first token."""
    cut = ENCODERS.get(config.model_type)
    needs_all = ("chunk_size_feed_forward", "conv_kernel_size", "is_decoder")
    if cut and not any(getattr(config, name, None) for name in needs_all):
        layers = next(module for name, module in model.named_modules() if name.endswith(".layer"))
        FirstToken(layers[-1], layers[-1].get_submodule(cut))


class LabelledPositions:
    """Gives a language model's output `layer` only the `places`, so that each is a sequence of one token."""

    def __init__(self, layer: torch.nn.Module, is_sequence_first: bool = False) -> None:
        self.places: torch.Tensor | None = None
        """To set before each pass: indices into its flattened tokens, or None for all."""
        self._is_sequence_first = is_sequence_first
        layer.register_forward_pre_hook(self._select)

    def _select(self, layer: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor | None:
        if self.places is None:
            return None
        if self._is_sequence_first:
            return inputs[0].transpose(0, 1).flatten(0, 1).index_select(0, self.places)[None]
        return inputs[0].flatten(0, 1).index_select(0, self.places)[:, None]
