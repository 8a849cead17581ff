"""`pair_classification` on a rank: its examples, metrics and predictions."""

import functools
import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ...data.batches import IGNORED, Array
from ...data.sequences import Sequences
from ...metrics import classification_metrics, multi_label_metrics, regression_metrics
from ...workload import Workload
from .task import PairParams

_LOSSES: dict[str, Callable[..., torch.Tensor]] = {
    "single_label": functional.cross_entropy,
    "multi_label": functional.binary_cross_entropy_with_logits,
    "regression": functional.mse_loss,
}


class _Split(Sequences):
    """Its `labels` are the examples' own indices, since a score could be taken for `IGNORED`."""

    def __init__(self, folder: Path, pad_id: int, has_segments: bool) -> None:
        super().__init__(folder)
        self._pad_id, self._has_segments = pad_id, has_segments
        self.rows: list[Any] = json.loads((folder / "rows.json").read_bytes())
        """Each example's class, its 0 or 1 for each class, or its score. In the test split, its id."""

    @functools.cached_property
    def wanted(self) -> Array:
        return np.array(self.rows)

    def arrays(self, indices: Array) -> dict[str, Array]:
        segments = {"token_type_ids": self.padded("segments", indices, 0)} if self._has_segments else {}
        return {
            "input_ids": self.padded("tokens", indices, self._pad_id),
            "attention_mask": self.mask(indices).astype(np.int64),
            "labels": indices.astype(np.int64),
            **segments,
        }

    def targets(self, indices: Array) -> int:
        return len(indices)


_open = functools.lru_cache(maxsize=6)(_Split)


class PairWorkload(Workload[PairParams]):
    def _split(self, name: str) -> _Split:
        return _open(
            self.tokens / name, self.inputs["pad_id"], self.inputs["config"].get("type_vocab_size", 0) > 1
        )

    @functools.cached_property
    def train(self) -> _Split:
        return self._split("train")

    @functools.cached_property
    def dev(self) -> _Split:
        return self._split("dev")

    @functools.cached_property
    def _wanted(self) -> torch.Tensor:
        """What the training examples are to give."""
        wanted = torch.from_numpy(self.train.wanted)
        if self.params.problem != "single_label":
            wanted = wanted.float().view(len(wanted), -1)
        return wanted.to(self.engine.device)

    def loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """That of transformers for the problem, summed over the rows that are no fillers."""
        each = _LOSSES[self.params.problem](
            logits.float(), self._wanted[labels.clamp(min=0)], reduction="none"
        )
        return torch.where(labels == IGNORED, 0, each.view(len(labels), -1).mean(1)).sum()

    def measure_dev(self, rows: Array, is_for_pruning: bool = False) -> Array:
        return self._logits(self.dev, rows)

    def dev_metrics(self, table: Array, rows: Array) -> dict[str, float]:
        wanted = self.dev.wanted[rows]
        if self.params.problem == "regression":
            return regression_metrics(table[:, 0], wanted)
        if self.params.problem == "multi_label":
            return multi_label_metrics(table, wanted)
        return classification_metrics(table, wanted, self.inputs["positive"])

    def predictions(self, table: Array, rows: Array) -> list[Any]:
        return self._predicted(table, self.inputs["label_values"])

    def write_outputs(self) -> None:
        """The test predictions, in CLUE's submission form."""
        if (self.tokens / "test").exists():
            test = self._split("test")
            labels = self._predicted(self._logits(test), self.inputs["labels"])
            rows = ({"id": row_id, "label": label} for row_id, label in zip(test.rows, labels, strict=True))
            lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            self.write_file(self.inputs["predictions"], "".join(lines))

    def _predicted(self, logits: Array, classes: list[Any]) -> list[Any]:
        if self.params.problem == "regression":
            return list(map(float, logits[:, 0]))
        if self.params.problem == "multi_label":
            return [list(itertools.compress(classes, row > 0)) for row in logits]
        return [classes[index] for index in logits.argmax(axis=1)]

    def _logits(self, split: _Split, rows: Array | None = None) -> Array:
        return self.measure(split, lambda logits, labels: logits, rows)


WORKLOAD = PairWorkload
