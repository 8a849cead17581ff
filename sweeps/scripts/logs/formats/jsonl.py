"""A JSON object a line, such as `{"step": 10, "total": 100, "loss": 0.5}`."""

import json

from .base import Format, Reading, numbers_of, whole

_TOTALS = ("total", "total_steps", "max_steps")


class JsonLines(Format):
    name = "jsonl"
    mark = r'\{ *"'

    def read(self, line: str) -> list[Reading]:
        try:
            values = json.loads(line[line.index("{") :])
        except (ValueError, RecursionError):
            return []
        nested = values.pop("metrics", None)
        metrics = numbers_of(values | (nested if isinstance(nested, dict) else {}))
        totals = [whole(metrics.pop(name)) for name in _TOTALS if name in metrics]
        if "current_steps" in metrics:  # LLaMA-Factory's
            metrics.setdefault("step", metrics["current_steps"])
        if not metrics:
            return []
        reading = Reading.of(metrics, next(filter(None, totals), None)).with_step_in(line)
        if reading.step is not None and reading.total is None:
            reading.epoch = metrics.get("epoch")
        return [reading]
