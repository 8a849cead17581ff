"""What a cell of the label column holds: a class, a score, or a stand-in for no label."""

import json
import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any

NO_VALUE = re.compile(r"|nan|-?inf(inity)?|null|#?n/a|#(div/0!|value!|ref!|name\?|num!|null!)")
_MARKS = re.compile(r"[-\u2013\u2014?._]+|\\n|<na>")
_MAX_SHARE_OF_MINUS_ONE = 0.02


def label_text(value: Any) -> str:
    """One spelling for 1, "1", 1.0 and " 1 "."""
    text = (value if isinstance(value, str) else json.dumps(value)).strip().strip("\ufeff\u200b")
    if number := re.fullmatch(r"'?([-+]?\d{1,18}([.,]0+)?)", text):
        return str(int(Decimal(number[1].replace(",", "."))))
    return text


def label_order(label: str) -> tuple[bool, int, str]:
    is_number = re.fullmatch(r"-?\d{1,18}", label) is not None
    return not is_number, int(label) if is_number else 0, label.casefold()


def placeholders(training: Sequence[str], labels: Collection[str]) -> set[str]:
    """Which of the `labels` say that a row has none, judging by those of the `training` rows.

    SNLI writes `-` and its copy on the Hub -1. But `-` is a class beside `+`, and so is a common -1.
    """
    classes = {label for label in set(training) if not _MARKS.fullmatch(label.casefold())}
    if len(classes) < 2 or not all(re.search(r"\w", label) for label in classes):
        return set()
    found = {label for label in labels if _MARKS.fullmatch(label.casefold())}
    others = classes - {"-1"}
    is_rare = training.count("-1") < _MAX_SHARE_OF_MINUS_ONE * len(training)
    if "-1" in labels and is_rare and len(others) > 1 and all(map(str.isdecimal, others)):
        found.add("-1")
    return found


def are_scores(labels: Collection[str]) -> bool:
    """Whether all are numbers, and some of them fractions."""
    numbers = [re.fullmatch(r"[-+]?\d*([.,]\d+)?(e[-+]?\d+)?", label) for label in labels]
    return len(labels) > 2 and all(numbers) and any(number and number[1] for number in numbers)
