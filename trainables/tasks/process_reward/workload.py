"""`process_reward` on a rank. There is no extra head: the classes are the logits of the reward tokens."""

import functools
from typing import Any

import numpy as np
import torch

from ...data.batches import IGNORED, Array
from ...data.sequences import LabelledExamples
from ...metrics import classification_metrics
from ...workload import Workload
from .solutions import RewardParams


class _NumberedSteps(LabelledExamples):
    """Each label is the number of its step, which a rank that has only a stretch of the text cannot count."""

    def arrays(self, indices: Array) -> dict[str, Array]:
        arrays = super().arrays(indices)
        is_step = arrays["labels"] != IGNORED
        return arrays | {"labels": np.where(is_step, is_step.cumsum(axis=1) - 1, IGNORED)}

    @functools.cached_property
    def verdicts(self) -> list[Array]:
        """Those of each example's steps."""
        labels = (self.padded("labels", np.array([index]), IGNORED) for index in range(len(self)))
        return [own[own != IGNORED] for own in labels]


class RewardWorkload(Workload[RewardParams]):
    @functools.cached_property
    def train(self) -> LabelledExamples:
        return LabelledExamples(self.tokens / "train")

    @functools.cached_property
    def dev(self) -> _NumberedSteps | None:
        return _NumberedSteps(self.tokens / "dev") if (self.tokens / "dev").is_dir() else None

    def scores(self, logits: torch.Tensor) -> torch.Tensor:
        return logits[..., self.inputs["rewards"]]

    def measure_dev(self, rows: Array, is_for_pruning: bool = False) -> Array:
        """For each example, the logits of the reward tokens at each of its steps."""
        assert self.dev is not None
        most = max(map(len, self.dev.verdicts))

        def by_step(logits: torch.Tensor, steps: torch.Tensor) -> torch.Tensor:
            is_step = steps != IGNORED
            scores = self.scores(logits)[is_step].float()
            table = scores.new_zeros(len(steps), most, scores.shape[1])
            table[is_step.nonzero()[:, 0], steps[is_step]] = scores
            return table.flatten(1)

        return self.measure(self.dev, by_step, rows)

    def dev_metrics(self, table: Array, rows: Array) -> dict[str, float]:
        assert self.dev is not None
        verdicts = np.concatenate([self.dev.verdicts[row] for row in rows])
        metrics = classification_metrics(np.concatenate(self._logits(table, rows)), verdicts, 0)
        return {name: metrics[name] for name in ("accuracy", "mcc", "eval_loss")}

    def predictions(self, table: Array, rows: Array) -> list[Any]:
        rewards = self.params.reward_tokens
        return [[rewards[index] for index in own.argmax(axis=1)] for own in self._logits(table, rows)]

    def _logits(self, table: Array, rows: Array) -> list[Array]:
        assert self.dev is not None
        steps = table.reshape(len(rows), -1, len(self.inputs["rewards"]))
        return [own[: len(self.dev.verdicts[row])] for own, row in zip(steps, rows, strict=True)]


WORKLOAD = RewardWorkload
