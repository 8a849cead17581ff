"""Finds the line of a log that likeliest has a metric which was not read, and a pattern that reads it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .formats.base import NUMBER
from .names import SPLITS, metric_name

LINES_SEARCHED = 2000
"""Counted from a log's end."""

_VALUE = re.compile(rf"(?<![\w.@/-]){NUMBER}")
_SUMS_UP = {"mean", "avg", "average", "cv", "final", "overall"}
_LONGEST_LINE, _LONGEST_LABEL = 500, 60


@dataclass(frozen=True)
class Hint:
    """A line, and the entry of `metrics.patterns` that takes a metric from it."""

    metric: str
    line: str
    pattern: str

    def __str__(self) -> str:
        name, pattern = ("'" + text.replace("'", "''") + "'" for text in (self.metric, self.pattern))
        name = self.metric if self.metric.isidentifier() else name
        return (
            f"The likeliest line is:\n  {self.line}\nIf that has it, add this to the sweep file:\n"
            f"  metrics: {{patterns: {{{name}: {pattern}}}}}"
        )


def hint_for(metric: str | None, lines: Iterable[str]) -> Hint | None:
    r"""The value whose label is most like the metric's name, and of those the last. With None, any usual one.

    >>> hint_for("val_loss", ["fold 2 val loss 0.8", "CV mean val loss 0.65", "best loss 0.1"]).pattern
    'CV mean val loss *([-+.\\deE]*\\d%?|nan|inf)'
    """
    wanted, best = _words(metric) if metric else {"eval", "loss", "accuracy"}, None
    for line in (one.strip() for one in lines if len(one) <= _LONGEST_LINE):
        for label in _labels(line):
            words = _words(label)
            shared = words & wanted
            likeness = len(shared - {"eval", "test", "train"}), len(shared), bool(words & _SUMS_UP)
            if (metric or likeness[0]) and (best is None or likeness >= best[0]):
                best = likeness, label, line
    if best is None:
        return None
    _, label, line = best
    literal = re.sub(r"(?:\\ )+", " ", re.escape(label)).replace(" ", " +" if "  " in label else " ")
    name = metric or ("accuracy" if "accuracy" in _words(label) else "loss")
    name = f"eval_{name}" if not metric and "eval" in _words(label) else name
    return Hint(name, line, rf"{literal} *([-+.\deE]*\d%?|nan|inf)")


def _labels(line: str) -> Iterator[str]:
    """The text before each number, back to the one before it."""
    end = 0
    for value in _VALUE.finditer(line):
        label, end = line[end : value.start()][-_LONGEST_LABEL:].strip(), value.end()
        if re.search(r"[^\W\d]", label):
            yield label


def _words(text: str) -> set[str]:
    return {SPLITS.get(word, metric_name(word)) for word in re.findall(r"(?:[^\W_]|@)+", text.lower())}
