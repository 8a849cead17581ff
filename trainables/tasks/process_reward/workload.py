"""`process_reward` on a rank. There is no extra head: the classes are the logits of the reward tokens."""

import functools

import torch

from ...data.token_examples import LabelledExamples
from ...workload import Workload
from .params import RewardParams


class RewardWorkload(Workload[RewardParams]):
    @functools.cached_property
    def train(self) -> LabelledExamples:
        return LabelledExamples(self.tokens / "train")

    def scores(self, logits: torch.Tensor) -> torch.Tensor:
        return logits[..., self.inputs["rewards"]]

    def evaluate(self) -> dict[str, float]:
        if not (self.tokens / "dev").is_dir():
            return {}
        loss, right, steps = self.tally(LabelledExamples(self.tokens / "dev")).sum(axis=0)
        return {"accuracy": float(right / steps), "eval_loss": float(loss / steps)}


WORKLOAD = RewardWorkload
