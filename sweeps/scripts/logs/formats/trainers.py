"""The logs of the Trainers of Hugging Face and of PaddleNLP, which is derived from it."""

import math
import re

from ..names import metric_name
from .base import NUMBER, Format, Reading, number, pairs

_SHARED_MARK = r" = |\*{5}"


class TrainerFormat(Format):
    """Reads what both Trainers print alike: the announcement of the steps, and blocks of metrics."""

    _TOTAL = re.compile(r"Total optimization steps = ([\d,]+)")
    _EPOCHS = re.compile(r"Num Epochs = ([\d,]+)")
    _BLOCK = re.compile(r"\*{5} \w+ metrics \*{5}")
    _ENTRY = re.compile(r"(?:^| )([\w/@.]+) +=  ?+ *(\S+) *$")

    def __init__(self) -> None:
        self.total: int | None = None
        self.epochs: int | None = None
        self._is_in_block = False

    def read_shared(self, line: str) -> list[Reading]:
        if match := self._TOTAL.search(line):
            self.total = int(match[1].replace(",", "") or 0) or None
        elif match := self._EPOCHS.search(line):
            self.epochs = int(match[1].replace(",", "") or 0) or None
        elif "*****" in line:
            self._is_in_block = bool(self._BLOCK.search(line))
        elif self._is_in_block and (match := self._ENTRY.search(line)) and re.fullmatch(NUMBER, match[2]):
            return [Reading({metric_name(match[1]): number(match[2])})]
        return []


class HuggingFace(TrainerFormat):
    """Hugging Face's Trainer: a dict of numbers in version 4, and of strings in 5.

    The dict has no step. The progress bar that is drawn again right after it has, while the one before may
    lag. After an evaluation two bars are drawn again, in either order: training's, and the evaluation's at
    its end.
    """

    name = "huggingface"
    mark = rf"\{{'|\d/\d+ \[|{_SHARED_MARK}"
    _DICT = re.compile(r"\{'[^{}]*\}")
    _ITEM = re.compile(rf"'([^']+)': (?:np\.\w+\()?'?({NUMBER})'?\)?[,}}]")
    _BAR = re.compile(r"(?:(\w[\w ]*): +)?\d+%(?:\|[^|]*\|)? *(\d+)/(\d+) \[")

    def __init__(self) -> None:
        super().__init__()
        self._held: Reading | None = None
        """The last dict, until a bar gives its step."""
        self._bars: dict[int, bool] = {}
        """By its total, in the order of their last starts, whether a bar may be that of training."""
        self._full_bars: set[int] = set()
        """Those at their end that were drawn since the last dict."""

    def read(self, line: str) -> list[Reading]:
        found = self._DICT.search(line)
        items = self._ITEM.findall(found[0]) if found else []
        metrics = {metric_name(name): number(value) for name, value in items}
        if "loss" in metrics or any(name.endswith(("_loss", "_runtime")) for name in metrics):
            ready, self._held = self.close(), Reading.of(metrics, self.total).with_step_in(line)
            return ready if self._bars and self._held.step is None else ready + self.close()
        bar = self._BAR.search(line[-500:])
        if bar is None:
            shared = self.read_shared(line)
            return self.close() + shared if shared else []
        if re.search("[A-Za-z]", bar[1] or "") and not re.search(r"(?i)train(ing)?$", bar[1]):
            return []
        return self._read_bar(int(bar[2]), int(bar[3]))

    def _read_bar(self, step: int, total: int) -> list[Reading]:
        held, may_train = self._held, self._bars.get(total, True)
        if not step:
            self._bars.pop(total, None)
        self._bars[total] = may_train
        if held is None or not (total == self.total if self.total else may_train):
            return []
        is_evaluation = not held.metrics.keys() & {"loss", "train_runtime"}
        if not step:  # a bar that starts
            if is_evaluation and not held.metrics.get("epoch"):  # that dict came before training
                return self.close()
            self._bars[total] = False
        elif step == total and is_evaluation:
            self._full_bars.add(total)
        else:
            self.total, held.step = total, step
            return self.close()
        return []

    def close(self) -> list[Reading]:
        held, full = self._held, [total for total in self._bars if total in self._full_bars]
        self._held, self._full_bars = None, set()
        if held is None:
            return []
        epoch = held.metrics.get("epoch", math.nan)
        if held.step is None and self.total and self.epochs and math.isfinite(epoch):
            held.step = round(epoch / self.epochs * self.total)
        elif held.step is None and epoch > 0 and len(full) > (self.total is None):
            held.step = self.total = full[0]
        held.total = held.total or self.total
        return [held]


class PaddleNlp(TrainerFormat):
    """PaddleNLP's Trainer: `key: value` pairs after the logger's prefix. Evaluations have no step."""

    name = "paddlenlp"
    mark = rf"loss: |_runtime: |global_step: |{_SHARED_MARK}"
    _PREFIX = re.compile(r"\[ *INFO\] - ")
    _METRICS = re.compile(r"\w*loss: \S+, |.*\b(?:global_step|eval_runtime|train_runtime): ")

    def read(self, line: str) -> list[Reading]:
        if not (prefix := self._PREFIX.search(line)):
            return []
        text = line[prefix.end() :]
        return [Reading.of(pairs(text), self.total)] if self._METRICS.match(text) else self.read_shared(text)
