"""One name for each metric, whatever a log calls it."""

import functools
import re
from collections.abc import Container, Iterable

_NAMES = {
    "lm_loss": "loss",
    "lr": "learning_rate",
    "acc": "accuracy",
    "elapsed_time_per_iteration_ms": "ms_per_iter",
    "interval_samples_per_second": "samples_per_second",
    "samples_sec": "samples_per_second",
    "throughput_per_gpu_tflop_s_gpu": "tflops",
    "interval_tokens_per_second_per_device": "tokens_per_s_per_device",
    "number_of_skipped_iterations": "skipped",
    "progress_or_epoch": "epoch",
    "global_step": "step",
    "iteration": "step",
    "iter": "step",
}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("eval", "evaluation", "val", "valid", "validation", "dev"), "eval"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_OF_NO_SPLIT = frozenset({"step", "epoch", "batch", "fold", "learning_rate", "grad_norm", "time"})
_ALSO = {"eval_accuracy": "accuracy", "eval_acc": "accuracy", "val_loss": "eval_loss"}


@functools.lru_cache(maxsize=4096)
def metric_name(written: str) -> str:
    """Our name for what a log writes.

    >>> metric_name("lm loss"), metric_name("max_memory_reserved(GB)"), metric_name("eval/F1")
    ('loss', 'max_memory_reserved_gb', 'eval_f1')
    """
    name = re.sub(r"[^\w@.]+", "_", written).strip("_").lower()
    return _NAMES.get(name, name)


def split_of(name: str) -> tuple[str | None, str]:
    """The split that a name begins with, if any, and the rest of the name.

    >>> split_of("valid_acc"), split_of("value_loss")
    (('eval', 'acc'), (None, 'value_loss'))
    """
    first, _, rest = name.partition("_")
    return (SPLITS[first], rest) if rest and first in SPLITS else (None, name)


def takes_split(name: str) -> bool:
    """Whether it is a metric that each split has, and that names none yet."""
    return not (name in _OF_NO_SPLIT or name in SPLITS or split_of(name)[0])


def with_synonyms(metrics: dict[str, float]) -> dict[str, float]:
    return {_ALSO[name]: value for name, value in metrics.items() if name in _ALSO} | metrics


def as_wanted(wanted: Iterable[str], present: Container[str]) -> dict[str, str]:
    """For each wanted name that is spelt as a script prints it, the one among ours that it stands for.

    A Trainer's `train_loss` is the mean over its run, which it never calls `train/loss`.

    >>> as_wanted(["val/loss", "Acc", "f1"], ["val_loss", "accuracy", "f1"])
    {'val/loss': 'val_loss', 'Acc': 'accuracy'}
    """
    ours = {name: metric_name(name) for name in wanted if name not in present}
    is_summary = "train_runtime" in present
    return {
        name: own for name, own in ours.items() if own in present and not (is_summary and own == "train_loss")
    }
