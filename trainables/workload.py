"""`Workload`, the interface through which the training loop uses a task."""

import contextlib
import json
import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
import torch

from sweeps.core.task import HELD_OUT_FILE
from sweeps.core.trial import Trial

from .backends.engine import Engine, Measure
from .data.batches import Array, by_length, deal, of_like_length
from .params import TrainingParams
from .user_metric import UserMetric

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

    The loss is averaged over the labels of the global batch. By default it is a cross-entropy.
    """

    def __init__(self, trial: Trial, params: P, inputs: dict[str, Any], engine: Engine) -> None:
        self.trial, self.params, self.inputs, self.engine = trial, params, inputs, engine
        self.tokens = Path(inputs["tokens"])
        self._user_metric = UserMetric(params.metrics, self.tokens) if params.metrics else None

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

    @abstractmethod
    def measure_dev(self, rows: Array, is_for_pruning: bool = False) -> Array:
        """A table with a row for each of these dev examples, in their order and alike on all ranks.

        One that `is_for_pruning` may lack what is dear, if the objective does not need it.
        """

    @abstractmethod
    def dev_metrics(self, table: Array, rows: Array) -> dict[str, float]:
        """The task's metrics of these dev examples, from their rows of `measure_dev`. It uses no model."""

    @abstractmethod
    def predictions(self, table: Array, rows: Array) -> list[Any] | None:
        """What the user's metric gets for these dev examples, or None if the table lacks that."""

    def metrics_of(self, table: Array, rows: Array, may_fail: bool = False) -> dict[str, float]:
        """The task's metrics and the user's. With `may_fail`, the user's are left out if they raise."""
        if not np.isfinite(table).all():  # an argmax of NaN would still give an accuracy
            return dict.fromkeys(("eval_loss", self.trial.objective.metric), math.nan)
        metrics, order = self.dev_metrics(table, rows), np.argsort(rows)
        if self._user_metric and (predictions := self.predictions(table[order], rows[order])) is not None:
            own = {}
            with contextlib.suppress(Exception) if may_fail else contextlib.nullcontext():
                if self.trial.rank == 0:
                    own = self._user_metric(predictions, rows[order], self.engine.device)
            metrics |= self.engine.gather(own)[0]
        return metrics

    def other_metrics(self) -> dict[str, float]:
        """Measures what the task has apart from the dev split."""
        return {}

    def evaluate_dev(self, is_for_pruning: bool = False) -> dict[str, float]:
        """The metrics of the whole dev split, or none if there is no such split."""
        rows = np.arange(self.dev_rows)
        return self.metrics_of(self.measure_dev(rows, is_for_pruning), rows) if len(rows) else {}

    def score_held_out(self) -> None:
        """Writes the metrics of the rows of `evaluate_on` to a file, so that no report has them."""
        inputs = self.inputs["held_out"] | {"tokens": self.inputs["held_out_tokens"]}
        other = type(self)(self.trial, self.params.held_out(), inputs, self.engine)
        metrics = {name: value for name, value in other.evaluate_dev().items() if math.isfinite(value)}
        self.write_file(HELD_OUT_FILE, json.dumps({"rows": other.dev_rows, "metrics": metrics}))

    def write_outputs(self) -> None:
        """Writes what the task makes of the present weights. Called at the step that gives the score."""

    def write_file(self, name: str, text: str) -> None:
        if self.trial.rank == 0:
            draft = self.trial.dir / ".draft"
            draft.write_text(text, encoding="utf-8")
            (self.trial.dir / name).parent.mkdir(exist_ok=True)
            draft.replace(self.trial.dir / name)
