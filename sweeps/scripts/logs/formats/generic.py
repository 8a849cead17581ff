"""The log formats of no one framework: JSON lines, progress bars, and the user's own patterns."""

import contextlib
import json
import re
from collections.abc import Mapping

from ..names import SPLITS, takes_split
from .base import NUMBER, Format, NewValidation, Reading, number, numbers_of, pairs, whole


class JsonLines(Format):
    """A JSON object a line, such as `{"step": 10, "total": 100, "loss": 0.5}`."""

    name = "jsonl"
    mark = r'\{ *"'
    _TOTALS = ("total", "total_steps", "max_steps")
    _SPLIT_KEYS = ("split", "mode", "phase", "stage")

    def read(self, line: str) -> list[Reading]:
        try:
            values = json.loads(line[line.index("{") :])
        except (ValueError, RecursionError):
            return []
        nested = values.pop("metrics", None)
        metrics = numbers_of(values | (nested if isinstance(nested, dict) else {}))
        totals = [whole(metrics.pop(name)) for name in self._TOTALS if name in metrics]
        if "current_steps" in metrics:  # LLaMA-Factory's
            metrics.setdefault("step", metrics["current_steps"])
        if not metrics:
            return []
        reading = Reading.of(metrics, next(filter(None, totals), None)).with_step_in(line)
        if split := next(
            (one for key in self._SPLIT_KEYS if (one := str(values.get(key)).lower()) in SPLITS), None
        ):
            own = {name: f"{split}_{name}" for name in metrics if takes_split(name)}
            reading.metrics = {own.get(name, name): value for name, value in metrics.items()}
            reading.qualified = set(own.values())
        if reading.step is not None and reading.total is None:
            reading.epoch = metrics.get("epoch")
        return [reading]


class Tqdm(Format):
    """The numbers in a progress bar's label or at its end: `Epoch 0: 50%|## | 4/8 [00:02<00:02, loss=1.6]`.

    A bar may span one epoch or the run. One that names no epoch begins a new one when it starts again.
    """

    name = "tqdm"
    mark = r"%\|"
    _BAR = re.compile(r"(.{0,300}?)\d+%\|[^|]*\| *(\d+)/(\d+) \[(.*)\]")
    _EPOCH = re.compile(r"(?i)epoch\W*(\d+)(?:/(\d+))?|^(\d+)\|\d+\|")
    _NOT_TRAINING = re.compile(
        r"(?i)\b(?:val|valid|validat\w+|eval|evaluat\w+|dev|test|testing|sanity|predict\w*)\b"
    )

    def __init__(self) -> None:
        self._validation = NewValidation()
        self._starts, self._step = 1, 0

    def read(self, line: str) -> list[Reading]:
        match = self._BAR.match(line)
        if match is None or self._NOT_TRAINING.search(match[1]):
            return []
        metrics = pairs(match[1]) | pairs(match[4])
        if not any("loss" in name or "acc" in name for name in metrics):
            return []
        step, named = int(match[2]), self._EPOCH.search(match[1])
        self._starts, self._step = self._starts + (step < self._step), step
        metrics.pop("step", None)
        reading = Reading(self._validation.without_repeats(metrics), step, int(match[3]), epoch=self._starts)
        if named:
            reading.epoch = reading.metrics["epoch"] = float(named[1] or named[3])
            reading.epochs = float(named[2]) if named[2] else None
        return [reading]


class Patterns(Format):
    """The user's own patterns: a regular expression for each metric, whose first group is its value."""

    name = "patterns"
    mark = ""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        self._patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}

    def read(self, line: str) -> list[Reading]:
        metrics = {}
        for name, pattern in self._patterns.items():
            if (match := pattern.search(line)) and match[1]:
                text = match[1].strip(" ,;|'\")]}")
                digits = text.removesuffix("%")
                with contextlib.suppress(ValueError):
                    value = number(digits) if re.fullmatch(NUMBER, digits) else float(digits)
                    metrics[name] = value / (100 if text.endswith("%") else 1)
        return [Reading.of(metrics, whole(metrics.pop("total", None)))] if metrics else []
