"""`pair_classification` on a rank: its examples, metrics and predictions."""

import functools
import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from ...data.batches import Array
from ...data.sequences import Sequences
from ...workload import Workload
from .task import PairParams


class _Split(Sequences):
    def __init__(self, folder: Path, pad_id: int, has_segments: bool) -> None:
        super().__init__(folder)
        self._pad_id, self._has_segments = pad_id, has_segments
        self.rows: list[Any] = json.loads((folder / "rows.json").read_bytes())
        """The examples' classes or, in the test split, their ids."""
        self.classes = np.zeros(len(self), np.int64) if folder.name == "test" else np.array(self.rows)

    def arrays(self, indices: Array) -> dict[str, Array]:
        segments = {"token_type_ids": self.padded("segments", indices, 0)} if self._has_segments else {}
        return {
            "input_ids": self.padded("tokens", indices, self._pad_id),
            "attention_mask": self.mask(indices).astype(np.int64),
            "labels": self.classes[indices],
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

    def measure_dev(self, rows: Array) -> Array:
        return self._logits(self.dev, rows)

    def dev_metrics(self, table: Array, rows: Array) -> dict[str, float]:
        return classification_metrics(table, self.dev.classes[rows], self.inputs["positive"])

    def write_outputs(self) -> None:
        """The test predictions, in CLUE's submission form."""
        if (self.tokens / "test").exists():
            test = self._split("test")
            labels = [self.inputs["labels"][index] for index in self._logits(test).argmax(axis=1)]
            rows = ({"id": row_id, "label": label} for row_id, label in zip(test.rows, labels, strict=True))
            lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            self.write_file(self.inputs["predictions"], "".join(lines))

    def _logits(self, split: _Split, rows: Array | None = None) -> Array:
        return self.measure(split, lambda logits, labels: logits, rows)


def classification_metrics(logits: Array, labels: Array, positive: int) -> dict[str, float]:
    """A classifier's metrics, from its logits on some examples.

    With two classes, F1 is that of the `positive` one. With more, F1 and AUC are means over classes.
    """
    if not np.isfinite(logits).all():  # an argmax of NaN would still give an accuracy
        return dict.fromkeys(("accuracy", "f1", "auc", "eval_loss"), math.nan)
    logits = logits.astype(np.float64)
    log_probabilities = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    predicted = logits.argmax(axis=1)
    present = np.unique(labels)
    scored = [positive] if logits.shape[1] == 2 else present
    metrics = {
        "accuracy": np.mean(predicted == labels),
        "f1": np.mean([_f1(labels == one, predicted == one) for one in scored]),
        "predicted_classes": len(np.unique(predicted)),
        "eval_loss": -log_probabilities[np.arange(len(labels)), labels].mean(),
    }
    if len(present) > 1:
        metrics["auc"] = np.mean([_auc(labels == one, log_probabilities[:, one]) for one in scored])
    return {name: float(value) for name, value in metrics.items()}


def _f1(actual: Array, predicted: Array) -> float:
    named = int(actual.sum() + predicted.sum())
    return float(2 * np.count_nonzero(actual & predicted) / max(1, named))


def _auc(actual: Array, scores: Array) -> float:
    """The chance that a positive example scores above a negative one. A tie counts half."""
    positives, negatives = scores[actual], np.sort(scores[~actual])
    beaten = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(beaten.sum() / (2 * len(positives) * len(negatives)))


WORKLOAD = PairWorkload
