"""A script's own lines, such as `step 10/100 | loss 0.5` or `epoch: 2, step=10, val_loss=0.5`."""

import re

from ..names import metric_name
from .base import INTEGER, NUMBER, Format, Reading, number

_START = re.compile(r"(?:\[[^\]]*\]:? *|[\d\-:,. ]|INFO\b)*+(?=(?i:epoch|(?:global_)?step|iter))")
_PAIR = re.compile(rf"(?<![\w/@.])([A-Za-z][\w/@.]{{0,80}})[:= ] *({NUMBER})(?: */ *({INTEGER}))?( ?%)?")


class Plain(Format):
    name = "plain"
    mark = r"[Ee]poch|[Ss]tep|[Ii]ter"

    def read(self, line: str) -> list[Reading]:
        start = _START.match(line)
        found = _PAIR.findall(line, start.end()) if start else []
        metrics = {metric_name(name): number(n) / (100 if percent else 1) for name, n, _, percent in found}
        totals = {metric_name(name): int(number(total)) for name, _, total, _ in found if total}
        if not metrics.keys() & {"step", "epoch"} or metrics.keys() <= {"step", "epoch"}:
            return []
        reading = Reading.of(metrics, totals.get("step"))
        reading.epoch, reading.epochs = metrics.get("epoch"), totals.get("epoch")
        return [reading]
