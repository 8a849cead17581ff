"""Divides rows into train, dev and test or into folds, and tells when dev rows are training rows too."""

import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import PlainValidator

from sweeps.core.errors import InputError, Problem

_SPLITS = ("train", "dev", "test")

ROWS_OF_A_REFIT = 64
"""A refit with no dev rows is scored on so many that it has learnt, since a trial needs a score."""
UNUSED_WEIGHTS = Problem(
    "params.split has no effect, since train and dev have their own files", kind="notice"
)


NO_TEST_SPLIT = Problem(
    "the data has no test split",
    "Name a file to score on, as in `sweep evaluate DIR --data test.csv`.",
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


class RowsUsed(NamedTuple):
    """Which rows a trial trains and is evaluated on, if not simply on the train and the dev split."""

    folds: int | None = None
    fold: int = 0
    is_refit: bool = False
    """It trains on both splits."""

    @property
    def needs_dev(self) -> bool:
        return not (self.folds or self.is_refit)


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
    groups, places = _drawn(keys, strata)
    parts: Parts = dict(zip(_SPLITS, _dealt(groups, weights, strata), strict=True))
    if _lacking(parts, weights):
        singly = ([index] for group in groups for index in group)
        parts = dict(zip(_SPLITS, _dealt(singly, weights, strata), strict=True))
    return _checked({name: sorted(part, key=places.__getitem__) for name, part in parts.items()}, weights)


def fold_at_random(keys: Sequence[str], used: RowsUsed, strata: Sequence[Stratum] = ()) -> Parts:
    """One fold as dev, and the others as train. They are drawn as by `at_random`. Raises InputError.

    >>> parts = fold_at_random([*"abcdef"], RowsUsed(folds=3, fold=1), [("x",)] * 3 + [("y",)] * 3)
    >>> sorted(index // 3 for index in parts["dev"]), len(parts["train"])
    ([0, 1], 4)
    """
    groups, places = _drawn(keys, strata)
    folds = _dealt(groups, [1] * _checked_folds(used, len(groups)), ())
    dev = sorted(folds.pop(used.fold), key=places.__getitem__)
    return {"train": sorted(index for fold in folds for index in fold), "dev": dev}


def fold_in_order(count: int, used: RowsUsed) -> Parts:
    """One stretch of the rows as dev, and those before and after it as train. Raises InputError."""
    start, stop = (count * fold // _checked_folds(used, count) for fold in (used.fold, used.fold + 1))
    return {"train": [*range(start), *range(stop, count)], "dev": range(start, stop)}


def _checked_folds(used: RowsUsed, rows: int) -> int:
    if not used.folds or rows < used.folds:
        cause = f"params.folds is {used.folds}, but the training data has only {rows} different rows"
        raise InputError(Problem(cause, "Use fewer folds, or more data.", ("params", "folds")))
    if used.fold >= used.folds:
        fix = f"The folds are 0 to {used.folds - 1}."
        raise InputError(Problem(f"params.fold is {used.fold}", fix, ("params", "fold")))
    return used.folds


def _drawn(keys: Sequence[str], strata: Sequence[Stratum]) -> tuple[list[list[int]], dict[int, int]]:
    """The groups of rows with equal keys in the order to deal them, and each row's place in the draw."""
    by_key = defaultdict[str, list[int]](list)
    for index, key in enumerate(keys):
        by_key[key].append(index)
    drawn = [by_key[key] for key in sorted(by_key, key=lambda key: hashlib.sha256(key.encode()).digest())]
    # Single rows come last in their stratum, where they even out the shares.
    groups = sorted(drawn, key=lambda group: (strata[group[0]] if strata else (), -len(group)))
    return groups, {index: place for place, group in enumerate(drawn) for index in group}


def _dealt(
    groups: Iterable[list[int]], weights: Sequence[float], strata: Sequence[Stratum]
) -> list[list[int]]:
    """Gives each group of rows to the part that is furthest behind its share. New classes go to the first."""
    parts: list[list[int]] = [[] for _ in weights]
    shares, dealt, trained_on = [weight / sum(weights) for weight in weights], 0, set[str]()
    for group in groups:
        dealt += len(group)
        behind = [share * dealt - len(part) for share, part in zip(shares, parts, strict=True)]
        own = (strata[index] for index in group if strata)
        classes = {name for stratum in own if isinstance(stratum, tuple) for name in stratum}
        parts[behind.index(max(behind)) if classes <= trained_on else 0] += group
        trained_on |= classes
    return parts


def _lacking(parts: Parts, weights: Sequence[float]) -> str | None:
    return next((name for name in ("train", "dev")[: 1 + bool(weights[1])] if not parts[name]), None)


def _checked(parts: Parts, weights: Sequence[float]) -> Parts:
    """Without the splits that are empty."""
    if name := _lacking(parts, weights):
        cause = f"params.split leaves none of the {sum(map(len, parts.values()))} documents for {name}"
        raise InputError(Problem(cause, "Give it more weight, or use more data.", ("params", "split")))
    return {name: part for name, part in parts.items() if part}


def folds_notice(folds: int, rows: int) -> Problem:
    return Problem(
        f"The {rows} training rows make {folds} folds, each of which is the dev data once", kind="notice"
    )


def overlap(train: Iterable[str], dev: Sequence[str]) -> list[Problem]:
    """A note if some dev rows have the key of a training row."""
    known = set(train)
    count = sum(key in known for key in dev)
    cause = f"The training data also has {count} of the {len(dev)} dev rows"
    fix = "A setting that learns them by heart scores too well. Remove them from one side."
    return [Problem(cause, fix, kind="note")] if count else []
