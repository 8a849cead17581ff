"""Changes to a Hugging Face model that make a step cheaper, and leave its result as it is."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..data.batches import Array
from .architecture import CAUSAL, ENCODERS
from .hugging_face import ModelSpec

_MOST_USED = 0.75
"""Of a table that is used more, too little would be saved."""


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
    """Puts `FirstToken` on a classifier, if that is an encoder whose head reads only the first token."""
    cut = ENCODERS.get(config.model_type)
    needs_all = ("chunk_size_feed_forward", "conv_kernel_size", "is_decoder")
    if cut and not any(getattr(config, name, None) for name in needs_all):
        layers = next(module for name, module in model.named_modules() if name.endswith(".layer"))
        FirstToken(layers[-1], layers[-1].get_submodule(cut))


class LabelledPositions:
    """Makes a language model's output `layer` see only the `places`, each as a sequence of one token."""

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


class UsedRows(torch.nn.Module):
    """A classifier's token `table`, of which only the rows for `tokens` are trained.

    The other rows never get a gradient, so all that AdamW would do to them is to let them decay. One number
    keeps track of that.
    """

    table: torch.Tensor
    tokens: torch.Tensor
    places: torch.Tensor

    def __init__(self, table: torch.nn.Embedding, tokens: torch.Tensor) -> None:
        super().__init__()
        places = torch.full((table.num_embeddings,), -1)
        places[tokens] = torch.arange(len(tokens))
        for name, buffer in (("table", table.weight.detach()), ("tokens", tokens), ("places", places)):
            self.register_buffer(name, buffer, persistent=False)
        self.weight = torch.nn.Parameter(self.table[tokens])
        padding = -1 if table.padding_idx is None else int(places[table.padding_idx])
        self._padding = None if padding < 0 else padding
        self.decay = 1.0
        """What the other rows have been multiplied by."""

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        places = self.places[tokens]
        if self.training:
            return functional.embedding(places, self.weight, self._padding)
        return torch.where(places[..., None] < 0, self._decayed(self.table[tokens]), self.weight[places])

    def _decayed(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.to(self.weight.dtype) * self.decay  # an engine casts only parameters

    def whole(self) -> torch.Tensor:
        """The table as training all of it would have left it, in host memory."""
        whole = self._decayed(self.table.cpu())
        return whole.index_copy_(0, self.tokens.cpu(), self.weight.detach().cpu())


def train_used_rows(model: Any, spec: ModelSpec) -> UsedRows | None:
    """Replaces the model's token table, where that is safe and saves enough."""
    if spec.train_tokens is None or spec.config.model_type not in (*ENCODERS, *CAUSAL):
        return None
    table = model.get_input_embeddings()
    padding = [0, spec.config.pad_token_id]  # a pass is filled up with either
    tokens = np.union1d(_distinct(spec.train_tokens), padding)
    if type(table) is not torch.nn.Embedding or len(tokens) > _MOST_USED * table.num_embeddings:
        return None
    rows = UsedRows(table, torch.from_numpy(tokens)).train(table.training)
    model.set_input_embeddings(rows)
    return rows


@functools.lru_cache(maxsize=4)
def _distinct(tokens: Path) -> Array:
    return np.unique(np.load(tokens, mmap_mode="r"))


def fuse_attention(model: Any, config: Any) -> None:
    """Gives a `megatron-bert` torch's fused attention. In transformers, its only one keeps all scores."""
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
    attended = functional.scaled_dot_product_attention(
        query, key, value, attention_mask, dropout_p=module.dropout.p * module.training
    )
    return attended.transpose(1, 2).flatten(2), None
