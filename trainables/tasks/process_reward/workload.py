"""`process_reward` on a rank. There is no extra head: the classes are the logits of the reward tokens."""

import functools

import torch

from ...data.batches import Array
from ...data.sequences import LabelledExamples
from ...workload import Workload, per_label
from .solutions import RewardParams


class RewardWorkload(Workload[RewardParams]):
    @functools.cached_property
    def train(self) -> LabelledExamples:
        return LabelledExamples(self.tokens / "train")

    @functools.cached_property
    def dev(self) -> LabelledExamples | None:
        return LabelledExamples(self.tokens / "dev") if (self.tokens / "dev").is_dir() else None

    def scores(self, logits: torch.Tensor) -> torch.Tensor:
        return logits[..., self.inputs["rewards"]]

    def dev_metrics(self, table: Array, rows: Array) -> dict[str, float]:
        loss, accuracy = per_label(table)
        return {"accuracy": accuracy, "eval_loss": loss}


WORKLOAD = RewardWorkload
