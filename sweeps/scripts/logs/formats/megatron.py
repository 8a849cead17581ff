"""Megatron-LM and its forks, MindSpeed among them: `key: value` fields between bars."""

import math
import re

from ..names import metric_name
from .base import NUMBER, Format, Reading, number

_TRAINING = re.compile(r"iteration +(\d+) */ *(\d+) *\|")
_VALIDATION = re.compile(r"validation loss at ([^|]*)\|")
_ACCURACY = re.compile(r"\|epoch: *(\d+)\| *overall: *correct */ *total *= *(\d+) */ *([1-9]\d*)")
_FIELD = re.compile(rf" *([^:]+?) *: *({NUMBER}) *")


def _fields(text: str) -> dict[str, float]:
    """What follows the last bar may have been cut short, and is left out."""
    found = filter(None, map(_FIELD.fullmatch, text.split("|")[:-1]))
    return {metric_name(match[1].removesuffix(" value")): number(match[2]) for match in found}


class Megatron(Format):
    name = "megatron"
    mark = r"iteration |validation loss at|overall: "

    def read(self, line: str) -> list[Reading]:
        if match := _TRAINING.search(line):
            return [_training(int(match[1]), int(match[2]), _fields(line[match.end() :]))]
        if match := _VALIDATION.search(line):
            return [_validation(match[1], _fields(line[match.end() :]))]
        if match := _ACCURACY.search(line):
            return [Reading({"epoch": float(match[1]), "accuracy": int(match[2]) / int(match[3])})]
        return []


def _training(step: int, total: int, metrics: dict[str, float]) -> Reading:
    reading = Reading(metrics, step, total or None)
    if "samples_per_second" not in metrics and metrics.get("ms_per_iter") and "global_batch_size" in metrics:
        metrics["samples_per_second"] = 1000 * metrics["global_batch_size"] / metrics["ms_per_iter"]
    losses = [name for name in metrics if name.endswith("loss")]
    if losses:
        metrics.setdefault("loss", metrics[losses[0]])
    elif skipped := metrics.get("skipped"):
        reading.skipped = int(skipped) if math.isfinite(skipped) else 1
    else:  # a loss that is NaN is left out of the line, and the count of NaN steps may stay 0
        has_bad_norm = not math.isfinite(metrics.get("grad_norm", 0))
        reading.has_lost_loss = has_bad_norm or metrics.get("number_of_nan_iterations", 0) > 0
    return reading


def _validation(when: str, fields: dict[str, float]) -> Reading:
    split = "test" if "test" in when else "eval"
    metrics = {f"{split}_{name.replace('lm_loss_ppl', 'ppl')}": value for name, value in fields.items()}
    step = re.search(r"iteration (\d+)", when)
    return Reading(metrics, int(step[1]) if step else None)
