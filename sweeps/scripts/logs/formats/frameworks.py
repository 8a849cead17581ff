"""The logs of frameworks with lines of their own: Megatron, DeepSpeed, NeMo, fairseq, Keras and others."""

import math
import re

from ..names import SPLITS, metric_name
from .base import NUMBER, Format, NewValidation, Reading, number, pairs
from .plain import Plain


class Megatron(Format):
    """Megatron-LM and its forks, MindSpeed among them: `key: value` fields between bars."""

    name = "megatron"
    mark = r"iteration |validation (?:loss at|results on)|overall: "
    _TRAINING = re.compile(r"iteration +(\d+) */ *(\d+) *\|")
    _VALIDATION = re.compile(r"validation loss at ([^|]*)\|")
    _TASK = re.compile(r"validation results on [^|]*\|")
    _ACCURACY = re.compile(r"\|epoch: *(\d+)\| *overall: *correct */ *total *= *(\d+) */ *([1-9]\d*)")
    _FIELD = re.compile(rf" *([^:]+?) *: *({NUMBER}) *")

    def read(self, line: str) -> list[Reading]:
        if match := self._TRAINING.search(line):
            return [self._training(int(match[1]), int(match[2]), self._fields(line[match.end() :]))]
        if match := self._VALIDATION.search(line):
            return [self._validation(match[1], self._fields(line[match.end() :]))]
        if match := self._TASK.search(line):  # its last field has no bar after it
            fields = self._fields(f"{line[match.end() :]}|")
            return [Reading({f"eval_{name.removeprefix('avg_')}": value for name, value in fields.items()})]
        if match := self._ACCURACY.search(line):
            return [Reading({"epoch": float(match[1]), "accuracy": int(match[2]) / int(match[3])})]
        return []

    def _fields(self, text: str) -> dict[str, float]:
        """What follows the last bar may have been cut short, and is left out."""
        found = filter(None, map(self._FIELD.fullmatch, text.split("|")[:-1]))
        return {metric_name(match[1].removesuffix(" value")): number(match[2]) for match in found}

    def _training(self, step: int, total: int, metrics: dict[str, float]) -> Reading:
        reading = Reading(metrics, step, total or None)
        if (
            "samples_per_second" not in metrics
            and metrics.get("ms_per_iter")
            and "global_batch_size" in metrics
        ):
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

    def _validation(self, when: str, fields: dict[str, float]) -> Reading:
        split = "test" if "test" in when else "eval"
        metrics = {f"{split}_{name.replace('lm_loss_ppl', 'ppl')}": value for name, value in fields.items()}
        step = re.search(r"iteration (\d+)", when)
        return Reading(metrics, int(step[1]) if step else None)


class DeepSpeed(Format):
    """DeepSpeed's step and timer lines. It prints no loss outside a pipeline, so the script's lines count."""

    name = "deepspeed"
    mark = r"[Ss]tep|[Ll]oss|ppl|[Aa]cc|Evaluating"
    _STEP = re.compile(r"\] step=(\d+), skipped=(\d+), lr=\[([^,\]]*)")
    _TIMER = re.compile(rf"global_step=(\d+), .*CurrSamplesPerSec=({NUMBER})")
    _PIPELINE = re.compile(rf"steps: (\d+) loss: ({NUMBER}) .*samples/sec: ({NUMBER})")
    _LOSS = re.compile(rf"(?:^|[ ,|])[Ll]oss *[:= ] *({NUMBER})")
    _EVALUATING = re.compile(r"\*{3,} *Evaluating")

    def __init__(self) -> None:
        self._is_ours = self._is_evaluating = False
        self._plain = Plain()

    def read(self, line: str) -> list[Reading]:
        if own := self._own(line):
            self._is_ours, self._is_evaluating = True, False
            return [own]
        if not self._is_ours or "[INFO]" in line:
            return []
        if self._EVALUATING.search(line):
            self._is_evaluating = True
            return []
        metrics = pairs(line)
        if self._is_evaluating and metrics:
            self._is_evaluating = False
            metrics.pop("step", None)
            return [Reading({"eval_loss" if name == "loss" else name: n for name, n in metrics.items()})]
        if re.search(r"(?i)(?:step|iter)\D{0,8}\d+ */ *\d", line) and (own_lines := self._plain.read(line)):
            return own_lines
        if loss := self._LOSS.search(line):
            metrics["loss"] = number(loss[1])
        # Without a total, the script's own `step` may count micro-batches, or start again each epoch.
        wanted = {name: n for name, n in metrics.items() if name.endswith(("loss", "accuracy", "ppl"))}
        return [Reading(wanted)] if wanted else []

    def _own(self, line: str) -> Reading | None:
        if match := self._STEP.search(line):
            rate = {"learning_rate": number(match[3])} if re.fullmatch(NUMBER, match[3]) else {}
            return Reading({"skipped": number(match[2]), **rate}, int(match[1]))
        if match := self._TIMER.search(line):
            return Reading({"samples_per_second": number(match[2])}, int(match[1]))
        if match := self._PIPELINE.search(line):
            return Reading({"loss": number(match[2]), "samples_per_second": number(match[3])}, int(match[1]))
        return None


class NeMo(Format):
    """NeMo 2: `Training epoch 0, iteration 9/99 | global_step: 9 | reduced_train_loss: 2.5 | val_loss: 2.6`.

    The iteration starts again each epoch, and each line repeats the last validation's metrics.
    """

    name = "nemo"
    mark = "Training epoch "
    _LINE = re.compile(r"Training epoch (\d+), iteration \d+/\d+ \|")

    def __init__(self) -> None:
        self._validation = NewValidation()

    def read(self, line: str) -> list[Reading]:
        if not (match := self._LINE.search(line)):
            return []
        metrics = self._validation.without_repeats(pairs(line[match.end() :]))
        if "reduced_train_loss" in metrics:
            metrics["loss"] = metrics["reduced_train_loss"]
        return [Reading.of(metrics | {"epoch": float(match[1])})]


class PpFleetX(Format):
    """PaddleFleetX: `[train]` and `[eval]` lines, whose batches count from 0 in each epoch."""

    name = "ppfleetx"
    mark = r"\] epoch:"
    _LINE = re.compile(
        r"\[(train|eval|test)\] epoch: *\[?(\d+)(?:/(\d+)\])?,(?: batch: *\[?(\d+)(?:/(\d+)\])?,)?",
        re.IGNORECASE,
    )

    def __init__(self) -> None:
        self._epoch = self._step = self._steps_before = 0

    def read(self, line: str) -> list[Reading]:
        if not (match := self._LINE.search(line)):
            return []
        split, epoch, batch = match[1].lower(), int(match[2]), match[4]
        metrics = pairs(line[match.end() :]) | ({"batch": float(batch)} if batch else {})
        if split != "train":
            named = {name.removeprefix(f"{split}_"): value for name, value in metrics.items()}
            return [Reading({f"{split}_{name}": value for name, value in named.items()})]
        if batch is None:
            return []
        batches = int(match[5] or 0)
        if epoch != self._epoch:
            self._epoch, self._steps_before = epoch, epoch * batches or self._step * (epoch > self._epoch)
        self._step = self._steps_before + int(batch) + 1
        return [Reading(metrics | {"epoch": epoch}, self._step, int(match[3] or 0) * batches or None)]


class Fairseq(Format):
    """fairseq: `| INFO | valid | epoch 002 | loss 4.6 | num_updates 80`, and `train_inner` lines with `=`."""

    name = "fairseq"
    mark = "num_updates"
    _LINE = re.compile(r"\| INFO \| (train|train_inner|valid|test) \| epoch (\d+)")
    _FIELD = re.compile(rf"\b([a-z]\w{{0,80}})[ =]({NUMBER})")

    def read(self, line: str) -> list[Reading]:
        if not (match := self._LINE.search(line)):
            return []
        values = {metric_name(name): number(value) for name, value in self._FIELD.findall(line, match.end())}
        place = {"epoch": float(match[2]), "step": values.pop("num_updates", -1)}
        prefix = "" if match[1].startswith("train") else f"{SPLITS[match[1]]}_"
        return [Reading.of({prefix + name: value for name, value in values.items()} | place)]


class MMEngine(Format):
    """MMEngine, and so XTuner and OpenMMLab: `Epoch(train) [1][10/20]` or `Iter(val) [4/4]`, then pairs."""

    name = "mmengine"
    mark = r"(?:Epoch|Iter)\("
    _LINE = re.compile(r"(?:Epoch|Iter)\((train|val|test)\) *(?:\[ *(\d+)\])?\[ *(\d+)/ *(\d+)\]")

    def read(self, line: str) -> list[Reading]:
        if not (match := self._LINE.search(line)):
            return []
        epoch, step, total = float(match[2]) if match[2] else None, int(match[3]), int(match[4])
        metrics = pairs(line[match.end() :])
        if match[1] == "train":
            return [Reading(metrics | ({"epoch": epoch} if epoch else {}), step, total, epoch=epoch)]
        if step < total:
            return []
        # Its accuracies are percentages with no sign.
        shares = {name: value / 100 for name, value in metrics.items() if name.startswith("accuracy")}
        return [Reading({f"{SPLITS[match[1]]}_{name}": value for name, value in (metrics | shares).items()})]


class Keras(Format):
    """Keras: `Epoch 1/2`, and then `8/8 - 1s - loss: 0.9 - val_loss: 0.8`. Each epoch is a step."""

    name = "keras"
    mark = r"^Epoch |\d - \w+: |s - \w+: |step - \w+: "
    _EPOCH = re.compile(r"Epoch (\d+)/(\d+) *")
    _LAST_BATCH = re.compile(r" *(\d+)/\1 [^:]*?\b\d+s\b[^:]*? - (?=\w+: )")

    def __init__(self) -> None:
        self._epoch: tuple[int, int] | None = None
        self._batches: str | None = None

    def read(self, line: str) -> list[Reading]:
        if heading := self._EPOCH.fullmatch(line):
            self._epoch, self._batches = (int(heading[1]), int(heading[2])), None
        match = self._LAST_BATCH.match(line)
        if not (match and self._epoch) or self._batches not in (None, match[1]):
            return []  # `evaluate` prints such lines too, with the names of training
        metrics, (epoch, epochs), self._batches = pairs(line[match.end() :]), self._epoch, match[1]
        if any(name.startswith("val_") for name in metrics):
            self._epoch = None
        if "accuracy" in metrics:
            metrics["train_accuracy"] = metrics.pop("accuracy")
        return [Reading(metrics | {"epoch": epoch}, epoch, epochs, qualified={"train_accuracy"})]
