"""The built-in tasks, and the backends and the training loop that run them on the ranks.

This package is imported as `sweeps.own.trainables`, so its modules import each other relatively.
The driver imports it too; torch is imported only to train or to merge.
"""

from pathlib import Path
from typing import Any

from sweeps.core.task import Task

from .tasks.causal_lm.task import CausalLm
from .tasks.pair_classification.task import PairClassification
from .tasks.process_reward.task import ProcessReward

TASKS: dict[str, Task[Any]] = {
    task.name: task for task in (PairClassification(), CausalLm(), ProcessReward())
}


def merge_adapter(folder: Path) -> list[str]:
    """Makes a whole model of an exported LoRA adapter, in place. Returns what the user should know."""
    from .models.export import merge

    return merge(folder)
