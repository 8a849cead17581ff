"""`Workload`, the interface through which the training loop uses a task."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import torch

from sweeps.core.trial import Trial

from .backends.engine import Engine, Measure
from .data.batches import IGNORED, Array, by_length, deal, of_like_length
from .params import TrainingParams

_PADDING = 128
"""On a CPU, so many tokens take longer than a further pass does."""

P = TypeVar("P", bound=TrainingParams)


class Examples(Protocol):
    lengths: Array
    """Of each example, in tokens."""

    def arrays(self, indices: Array) -> dict[str, Array]:
        """The model's inputs for these examples, with `labels`."""

    def targets(self, indices: Array) -> int:
        """How many of their labels count."""


class Workload(ABC, Generic[P]):
    """A task on one rank: its examples, its loss and its metrics.

    Every task's loss is a cross-entropy, averaged over the labels of the global batch.
    """

    def __init__(self, trial: Trial, params: P, inputs: dict[str, Any], engine: Engine) -> None:
        self.trial, self.params, self.inputs, self.engine = trial, params, inputs, engine
        self.tokens = Path(inputs["tokens"])

    @property
    @abstractmethod
    def train(self) -> Examples: ...

    @property
    @abstractmethod
    def dev(self) -> Examples | None: ...

    @property
    def dev_rows(self) -> int:
        """How many examples the dev split has, or 0 if there is none."""
        return 0 if self.dev is None else len(self.dev.lengths)

    def scores(self, logits: torch.Tensor) -> torch.Tensor:
        """The logits of the classes that labels choose between."""
        return logits

    def loss(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        scores = self.scores(logits).float().flatten(0, -2)
        return torch.nn.functional.cross_entropy(scores, labels.flatten(), reduction="sum")

    def measure(self, examples: Examples, measure: Measure, rows: Array | None = None) -> Array:
        """A row of `measure` for each of the examples `rows`, by default all. Each is computed once."""
        engine, count = self.engine, len(examples.lengths)
        rows = np.arange(count) if rows is None else rows
        order, size = by_length(np.unique(rows), examples.lengths), self.params.eval_size(engine.layout)
        replicas, pads_cheaply = engine.layout.data, engine.device.type != "cpu" or engine.layout.pipeline > 1
        runs = [order] if pads_cheaply else of_like_length(order, examples.lengths, _PADDING * replicas)
        passes = [one for run in runs for one in deal(run, size, engine.replica, replicas, examples.arrays)]
        table: Array = engine.measure(passes, measure, count)[rows]
        return table

    def tally(self, examples: Examples, rows: Array | None = None) -> Array:
        """For each example with a label on each token: its summed loss, its right guesses and its labels."""

        def count(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            counted = labels != IGNORED
            scores, wanted = self.scores(logits)[counted].float(), labels[counted]
            loss = torch.nn.functional.cross_entropy(scores, wanted, reduction="none")
            right = torch.where(loss.isfinite(), (scores.argmax(-1) == wanted).float(), torch.nan)
            values = torch.stack([loss, right, torch.ones_like(loss)], 1)
            return values.new_zeros(len(labels), 3).index_add_(0, counted.nonzero()[:, 0], values)

        return self.measure(examples, count, rows)

    def measure_dev(self, rows: Array) -> Array:
        """A table with a row for each of these dev examples, in their order and alike on all ranks."""
        assert self.dev is not None
        return self.tally(self.dev, rows)

    @abstractmethod
    def dev_metrics(self, table: Array, rows: Array) -> dict[str, float]:
        """The metrics of these dev examples, from their rows of `measure_dev`. It uses no model."""

    def other_metrics(self) -> dict[str, float]:
        """Measures what the task has apart from the dev split."""
        return {}

    def evaluate_dev(self) -> dict[str, float]:
        """The metrics of the whole dev split, or none if there is no such split."""
        rows = np.arange(self.dev_rows)
        return self.dev_metrics(self.measure_dev(rows), rows) if len(rows) else {}

    def write_outputs(self) -> None:
        """Writes what the task makes of the present weights. Called at the step that gives the score."""

    def write_file(self, name: str, text: str) -> None:
        if self.trial.rank == 0:
            draft = self.trial.dir / ".draft"
            draft.write_text(text, encoding="utf-8")
            (self.trial.dir / name).parent.mkdir(exist_ok=True)
            draft.replace(self.trial.dir / name)


def per_label(tally: Array) -> tuple[float, float]:
    """The mean loss and the share of right guesses in rows of a tally. Both are NaN without a label."""
    loss, right, labels = tally.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return float(loss / labels), float(right / labels)
