"""Finds the named numbers in a line that a script has put together itself."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..names import SPLITS, metric_name, split_of
from .base import INTEGER, NUMBER, number

SPLIT_WORD = rf"(?i:{'|'.join(sorted(SPLITS, reverse=True))})\b"

_FIELD = re.compile(
    rf"(?<![\w/@.])([A-Za-z][\w/@.]{{0,80}})(?: *[:=] *\[? *| +\[? *|\[ *)"
    rf"({NUMBER})(?: */ *({INTEGER}))?( ?%)?"
)
_SPLIT = re.compile(rf"\b{SPLIT_WORD}")
_NOT_CURRENT = re.compile(r"(?i)(?<!new )\b(best|lowest|highest|min|max|prev|previous)\b[^|,;)]{0,40}$")
_PREPOSITIONS = frozenset({"from", "to", "of", "in", "at", "by", "for"})
_OF_NO_SPLIT = frozenset({"step", "epoch", "batch", "learning_rate", "grad_norm", "time"})


@dataclass(frozen=True)
class Field:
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
    """A split's word holds until the next one, or until a name comes again. `split` holds at the start.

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
        is_qualified = bool(split) and not (name in _OF_NO_SPLIT or name in SPLITS or split_of(name)[0])
        name = metric_name(f"{split}_{written}") if is_qualified else name
        value, out_of = number(match[2]) / (100 if match[4] else 1), match[3] and int(number(match[3]))
        if out_of and name.endswith(("acc", "accuracy")):
            value /= out_of
        has_more_words = not set(words) <= SPLITS.keys()
        name = f"{kind}_{name}" if kind else name
        yield Field(written, name, value, out_of or None, is_qualified and not kind, has_more_words)
