"""A classifier's token table, of which only the rows that the training data uses are trained.

The other rows never get a gradient, so all that AdamW would do to them is to let them decay. One number
keeps track of that.
"""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..data.sequences import Array
from .architecture import CAUSAL, ENCODERS
from .hugging_face import ModelSpec

_MOST_USED = 0.75
"""Of a table that is used more, too little would be saved."""


class UsedRows(torch.nn.Module):
    """Stands in for `table`, and trains only its rows for `tokens`."""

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
