"""Divides the rows of one file into train, dev and test, and tells when dev rows are training rows too."""

import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from pydantic import PlainValidator

from sweeps.core.errors import InputError, Problem

_SPLITS = ("train", "dev", "test")

UNUSED_WEIGHTS = Problem(
    "params.split has no effect, since train and dev have their own files", kind="notice"
)


def _weights(value: Any) -> list[float]:
    parts = re.split(r"\s*[,/]\s*", value.strip()) if isinstance(value, str) else value
    try:
        weights = [float(part) for part in parts]
    except (TypeError, ValueError):
        weights = []
    if len(weights) not in (2, 3) or not all(0 <= weight < 1e12 for weight in weights) or not sum(weights):
        raise ValueError("it should be the weights of train, dev and test, such as 949,50,1")
    return [*weights, 0.0][:3]


Weights = Annotated[list[float], PlainValidator(_weights, json_schema_input_type=str | list[float])]
Parts = dict[str, Sequence[int]]
"""The indices of each split's rows."""
Stratum = tuple[str, ...] | float
"""A row's classes, or its score."""


def in_order(count: int, weights: Sequence[float]) -> Parts:
    """Gives each split one stretch of the rows. Raises InputError if train or a weighted dev gets none."""
    ends = [round(count * weight / sum(weights)) for weight in itertools.accumulate(weights)]
    stretches = itertools.starmap(range, itertools.pairwise([0, *ends]))
    return _checked(dict(zip(_SPLITS, stretches, strict=True)), weights)


def at_random(keys: Sequence[str], weights: Sequence[float], strata: Sequence[Stratum] = ()) -> Parts:
    """Draws each split's rows, in an order that depends on their `keys` alone. Raises as `in_order` does.

    Rows with equal keys stay on one side, unless that leaves a side empty. Each side gets its share of each
    of the `strata`, and train gets at least one row of each class.

    >>> parts = at_random([*"abcdefgh"], [3, 1, 0], [("x",)] * 4 + [("y",)] * 4)
    >>> sorted(index // 4 for index in parts["dev"]), len(parts["train"])
    ([0, 1], 6)
    """
    by_key = defaultdict[str, list[int]](list)
    for index, key in enumerate(keys):
        by_key[key].append(index)
    drawn = [by_key[key] for key in sorted(by_key, key=lambda key: hashlib.sha256(key.encode()).digest())]
    # Single rows come last in their stratum, where they even out the shares.
    groups = sorted(drawn, key=lambda group: (strata[group[0]] if strata else (), -len(group)))
    parts = _dealt(groups, weights, strata)
    if _lacking(parts, weights):
        parts = _dealt(([index] for group in groups for index in group), weights, strata)
    places = {index: place for place, group in enumerate(drawn) for index in group}
    return _checked({name: sorted(part, key=places.__getitem__) for name, part in parts.items()}, weights)


def _dealt(groups: Iterable[list[int]], weights: Sequence[float], strata: Sequence[Stratum]) -> Parts:
    """Gives each group of rows to the split that is furthest behind its share."""
    parts: list[list[int]] = [[] for _ in weights]
    shares, dealt, trained_on = [weight / sum(weights) for weight in weights], 0, set[str]()
    for group in groups:
        dealt += len(group)
        behind = [share * dealt - len(part) for share, part in zip(shares, parts, strict=True)]
        own = (strata[index] for index in group if strata)
        classes = {name for stratum in own if isinstance(stratum, tuple) for name in stratum}
        parts[behind.index(max(behind)) if classes <= trained_on else 0] += group
        trained_on |= classes
    return dict(zip(_SPLITS, parts, strict=True))


def _lacking(parts: Parts, weights: Sequence[float]) -> str | None:
    return next((name for name in ("train", "dev")[: 1 + bool(weights[1])] if not parts[name]), None)


def _checked(parts: Parts, weights: Sequence[float]) -> Parts:
    """Without the splits that are empty."""
    if name := _lacking(parts, weights):
        cause = f"params.split leaves none of the {sum(map(len, parts.values()))} documents for {name}"
        raise InputError(Problem(cause, "Give it more weight, or use more data.", ("params", "split")))
    return {name: part for name, part in parts.items() if part}


def overlap(train: Iterable[str], dev: Sequence[str]) -> list[Problem]:
    """A note if some dev rows have the key of a training row."""
    known = set(train)
    count = sum(key in known for key in dev)
    cause = f"The training data also has {count} of the {len(dev)} dev rows"
    fix = "A setting that learns them by heart scores too well. Remove them from one side."
    return [Problem(cause, fix, kind="note")] if count else []
