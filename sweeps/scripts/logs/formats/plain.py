"""A script's own lines, such as `step 10/100 | loss 0.5` or `Epoch [2/5], train loss: 0.4, val acc: 71%`."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..names import SPLITS, metric_name, takes_split
from .base import INTEGER, NUMBER, Format, Reading, number, whole

_SPLIT_WORD = rf"(?i:{'|'.join(sorted(SPLITS, reverse=True))})\b"

_FIELD = re.compile(
    rf"(?<![\w/@.])([A-Za-z](?:[\w/@.]|-(?=score)){{0,80}})(?: \([a-z ]{{1,20}}\))?"
    r"(?: *(?:[:=][:=]?|[-=]>) *\[? *| +\[? *|\[ *)"
    rf"({NUMBER})(?: */ *({INTEGER}))?( ?%)?"
)
_SPLIT = re.compile(rf"\b{_SPLIT_WORD}")
_NOT_CURRENT = re.compile(r"(?i)(?<!new )\b(best|lowest|highest|min|max|prev|previous)\b[^|,;)]{0,40}$")
_PREPOSITIONS = frozenset({"from", "to", "of", "in", "at", "by", "for"})
_COUNTER = r"(?i:epoch|(?:global[_ ])?step|iter)"
_HEAD = rf"(?=\[? *{_COUNTER}|(?i:{'|'.join(SPLITS)})[\W_])"
_DECORATION = rf"(?:\[(?! *{_COUNTER})[^\]]*\]|\([^()]*pid=[^()]*\)|[\d\-:,./|*#=> ]|INFO\b|(?i:end of ))*+"
_START = re.compile(_DECORATION + _HEAD)
_START_AFTER_LOGGER = re.compile(
    rf".{{0,120}}?\bINFO\b\]?{_DECORATION}(?:[\w.]+[:|\- ]{{1,3}}(?<=[:|\- ]))??{_HEAD}"
)
_TAG = re.compile(rf"\[ *({_SPLIT_WORD}) *\]")
_UNNAMED_BATCH = re.compile(
    rf"(?i)^({_SPLIT_WORD}:?|(?:\w+ )?\[?epoch[:\[ ]*\d+(?:/\d+)?\]?)(?:[ :|\[]|, )+(?=\d+ */ *\d)"
)
"""What stands before the fraction of `Epoch: [1][10/500]` or `Test: [0/50]`."""
_UNNAMED_EPOCH = re.compile(r"(?i)^(train(?:ing)?:?) *(?:\[(\d+/\d+)\] *|(\d+) +)\[ *(?=\d+/ *\d)")
"""What stands before the batch of `Train: [3/90][10/500]` or `Train: 3 [10/500]`."""
_EPOCH_HEADING = re.compile(r"(?i)\W*epoch\W*\d+(?: */ *\d+)?\W*")
_SPLIT_HEADING = re.compile(r"(?i)\W*(?:(?:start|runn|beginn)ing )?(valid|eval|test)(?:at\w+|uat\w+|ing)?\W*")
_FOLD = re.compile(r"(?i)(?<![\w-])(?<!\d )fold[ #:=\[]*(\d+)")
_DICT_SYNTAX = re.compile(r"""(?<=[{ ])['"](?=[\w/@. ]+['"]:)|['"](?=:)|(?:np\.float\d+|tensor)\(""")
_RESULT = re.compile("loss|acc|f1|auc|mcc|bleu|rouge|iou|ppl|perplexity")
_COUNTERS = frozenset({"step", "epoch", "batch"})


@dataclass(frozen=True)
class Field:
    """A named number in a line."""

    written: str
    name: str
    value: float
    out_of: int | None
    """The 100 of `10/100`."""
    is_qualified: bool
    """Its name begins with a split that the line gives apart from it."""
    has_more_words: bool
    """As in `weighted val acc`. They are no part of its name."""


def fields_of(text: str, split: str | None) -> Iterator[Field]:
    """The named numbers in a line.

    A split's word holds until the next one, or until a name comes again. `split` holds at the start.

    >>> [one.name for one in fields_of("train loss 1, acc 1 | val: loss 2 (best epoch 1, loss 1) lr 3", None)]
    ['train_loss', 'train_acc', 'val_loss', 'best_epoch', 'best_val_loss', 'learning_rate']
    """
    end, taken, lasting, is_in_brackets = 0, set[str](), "", False
    for match in _FIELD.finditer(text):
        gap, end, written = text[end : match.start()], match.end(), match[1].lower()
        if ")" in gap or "|" in gap:
            lasting, is_in_brackets = "", False
        is_in_brackets |= gap.rfind("(") > gap.rfind(")")
        words = re.findall(r"\w+", re.split(r"[|,;]", gap)[-1].lower())
        if named := _SPLIT.findall(gap):
            split, taken = "test" if "test" in words else named[-1].lower(), set()
        if written in SPLITS and words[-1:] in (["loss"], ["acc"], ["accuracy"]):  # `loss train: 0.5`
            split, written, taken = written, words.pop(), set()
        name = metric_name(written)
        kind = found[1].lower() if (found := _NOT_CURRENT.search(gap)) else lasting
        if kind and (is_in_brackets or name in ("epoch", "step")):
            lasting = kind
        if written in _PREPOSITIONS:
            continue
        if name in taken and not kind:
            split = None
        taken.add(name)
        is_qualified = bool(split) and takes_split(name)
        name = metric_name(f"{split}_{written}") if is_qualified else name
        value, out_of = number(match[2]) / (100 if match[4] else 1), match[3] and int(number(match[3]))
        if out_of and name.endswith(("acc", "accuracy")):
            value /= out_of
        has_more_words = not set(words) <= SPLITS.keys()
        name = f"{kind}_{name}" if kind else name
        yield Field(written, name, value, out_of or None, is_qualified and not kind, has_more_words)


class Plain(Format):
    """Reads a line that begins with a step, an epoch or a split, where its meaning is sure."""

    name = "plain"
    mark = r"(?i)epoch|step|iter|loss|acc|fold|val|test"

    def __init__(self) -> None:
        self._heading: Field | None = None
        """The epoch of the last line that gave nothing else."""
        self._has_read = False
        self._training_steps: int | None = None
        self._loss = math.nan
        self._splits_name_losses = False
        self._fold: float | None = None
        self._evaluating: str | None = None
        """The split that the line before was in the middle of, or the heading of."""

    def read(self, line: str) -> list[Reading]:
        if "%|" in line:  # a progress bar, after which the script may have printed
            line = line.partition("%|")[2].partition("]")[2]
        line = _DICT_SYNTAX.sub("", line)
        self._fold = float(fold[1]) if (fold := _FOLD.search(line)) else self._fold
        evaluating, self._evaluating = self._evaluating, None
        if announced := _SPLIT_HEADING.fullmatch(line):
            self._evaluating = announced[1].lower()
            return []
        bare = _START.match(line)
        start = bare or _START_AFTER_LOGGER.match(line)
        if start is None:
            text = re.sub(r"^.{0,120}?\bINFO\b", "", line)
            return self._result_of(evaluating, text) if evaluating and self._has_read else []
        text, tag = line[start.end() :], _TAG.search(line, 0, start.end())
        heading = re.match(rf"({_SPLIT_WORD})", text) or tag
        split = heading[1].lower() if heading else None
        text = _UNNAMED_EPOCH.sub(r"\1 epoch \2\3 batch ", re.sub(r"(?i)global steps?", "global_step", text))
        text = _UNNAMED_BATCH.sub(r"\1 batch ", text)
        fields = list(fields_of(text, split))
        if fields and _EPOCH_HEADING.fullmatch(text):
            self._heading = fields[0] if self._heading or not self._has_read else None
            return []
        names = {one.name for one in fields}
        has_counter = bool(names & {"step", "epoch"})
        is_sure = (bare and has_counter and (tag or not heading)) or any(map(_RESULT.search, names))
        if not is_sure and split == evaluating:  # such as the time that it took
            self._evaluating = evaluating
        if names <= _COUNTERS or not is_sure or not (has_counter or self._has_read or self._heading):
            return []
        return self._reading(fields, split or "train")

    def _result_of(self, split: str, line: str) -> list[Reading]:
        """A line such as `* Acc@1 70.0`, with nothing but an evaluation's results, right after that."""
        fields = list(fields_of(line, split))
        is_bare = all(one.is_qualified and not one.has_more_words for one in fields) and not _SPLIT.search(
            line
        )
        is_result = any(_RESULT.search(one.name) for one in fields)
        return self._reading(fields, split) if is_bare and is_result else []

    def _reading(self, fields: list[Field], split: str) -> list[Reading]:
        first = {one.name: one for one in reversed(fields)}
        overall = next((one for one in fields if one.written == "global_step"), None)
        batch = first["batch"] if "batch" in first and first["batch"].out_of else None
        # Beside `iter`, which may count micro-batches, `step` goes first.
        steps = (one for one in fields if one.name == one.written == "step" and not one.has_more_words)
        named = next(steps, first.get("step"))
        step, epoch = overall or named or batch, first.get("epoch") or self._heading
        preferred = sorted(fields, key=lambda one: not one.has_more_words)  # the last of a name counts
        reading = Reading({one.name: one.value for one in preferred if one.name != "step"}, fold=self._fold)
        reading.qualified = {one.name for one in fields if one.is_qualified}
        if step and SPLITS[split] == "train":
            self._training_steps = step.out_of
            reading.is_of_a_batch = bool(epoch and step.out_of and not overall)
        elif step and step.out_of and self._training_steps not in (None, step.out_of):
            self._evaluating, reading.is_partial = split, True
            return [reading]
        if step:
            reading.step, reading.total = whole(step.value), step.out_of
        if epoch:
            reading.metrics["epoch"] = epoch.value
            reading.epoch, reading.epochs = (None, None) if overall else (epoch.value, epoch.out_of)
        self._name_losses(reading.metrics)
        self._has_read = True
        return [reading]

    def _name_losses(self, metrics: dict[str, float]) -> None:
        """In `train 2.9 val 3.0`, `val` is a loss if `train` is close to the last training loss."""
        self._splits_name_losses |= math.isclose(metrics.get("train", math.nan), self._loss, rel_tol=0.1)
        self._loss = metrics.get("loss", metrics.get("train_loss", self._loss))
        if self._splits_name_losses:
            metrics |= {f"{split}_loss": metrics[split] for split in metrics if SPLITS.get(split) == "eval"}
