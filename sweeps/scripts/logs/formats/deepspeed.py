"""DeepSpeed's own step and timer lines. It prints no loss outside a pipeline, so the script's lines count."""

import re

from .base import NUMBER, Format, Reading, number, pairs
from .plain import Plain

_STEP = re.compile(r"\] step=(\d+), skipped=(\d+), lr=\[([^,\]]*)")
_TIMER = re.compile(rf"global_step=(\d+), .*CurrSamplesPerSec=({NUMBER})")
_PIPELINE = re.compile(rf"steps: (\d+) loss: ({NUMBER}) .*samples/sec: ({NUMBER})")
_LOSS = re.compile(rf"(?:^|[ ,|])[Ll]oss *[:= ] *({NUMBER})")
_EVALUATING = re.compile(r"\*{3,} *Evaluating")


class DeepSpeed(Format):
    name = "deepspeed"
    mark = r"[Ss]tep|[Ll]oss|ppl|[Aa]cc|Evaluating"

    def __init__(self) -> None:
        self._is_ours = self._is_evaluating = False
        self._plain = Plain()

    def read(self, line: str) -> list[Reading]:
        if own := _own(line):
            self._is_ours, self._is_evaluating = True, False
            return [own]
        if not self._is_ours or "[INFO]" in line:
            return []
        if _EVALUATING.search(line):
            self._is_evaluating = True
            return []
        metrics = pairs(line)
        if self._is_evaluating and metrics:
            self._is_evaluating = False
            metrics.pop("step", None)
            return [Reading({"eval_loss" if name == "loss" else name: n for name, n in metrics.items()})]
        if re.search(r"(?i)(?:step|iter)\D{0,8}\d+ */ *\d", line) and (own_lines := self._plain.read(line)):
            return own_lines
        if loss := _LOSS.search(line):
            metrics["loss"] = number(loss[1])
        # Without a total, the script's own `step` may count micro-batches, or start again each epoch.
        wanted = {name: n for name, n in metrics.items() if name.endswith(("loss", "accuracy", "ppl"))}
        return [Reading(wanted)] if wanted else []


def _own(line: str) -> Reading | None:
    if match := _STEP.search(line):
        rate = {"learning_rate": number(match[3])} if re.fullmatch(NUMBER, match[3]) else {}
        return Reading({"skipped": number(match[2]), **rate}, int(match[1]))
    if match := _TIMER.search(line):
        return Reading({"samples_per_second": number(match[2])}, int(match[1]))
    if match := _PIPELINE.search(line):
        return Reading({"loss": number(match[2]), "samples_per_second": number(match[3])}, int(match[1]))
    return None
