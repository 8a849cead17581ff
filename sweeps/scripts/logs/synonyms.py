"""Gives a log's metrics their usual names too: `valid_loss` is `eval_loss`, and `train/loss` is `loss`."""

import functools
from collections.abc import Iterator

from .formats.base import Reading
from .names import metric_name, split_of, with_synonyms

_PREFERRED_FOR_LOSS = ("train", "eval", "test")
_PREFERRED = ("eval", "test", "train")


class Synonyms:
    """Of the metrics that could go by one name, one does throughout a log, so that no curve mixes two.

    That is the one which the log itself calls so. Failing that, `loss` is training's, and any other name is
    validation's or else the test's.
    """

    def __init__(self) -> None:
        self._owners: dict[str, tuple[int, str]] = {}
        """By name, how far down the preference its metric is, and what the log calls that."""
        self._train_accuracy: float | None = None

    def add_to(self, reading: Reading, is_train_loss_a_mean: bool) -> None:
        """`is_train_loss_a_mean`: over the whole run, as a Trainer prints it at the end."""
        usual = with_synonyms(reading.metrics)
        offers = sorted(
            (rank, written, name)
            for written in reading.metrics
            if not (written == "train_loss" and is_train_loss_a_mean)
            for name, rank in _names_for(written, written in reading.qualified)
        )
        for rank, written, name in offers:
            owner = self._owners.get(name)
            if owner is None or rank < owner[0]:
                owner = self._owners[name] = rank, written
            if owner[1] != written:
                continue
            if name == "accuracy" and split_of(written)[0] == "train":
                self._train_accuracy = reading.metrics[written]
            else:
                reading.metrics[name] = reading.metrics[written]
        reading.metrics |= usual

    def close(self) -> list[Reading]:
        """Training's accuracy is the `accuracy` only of a log that has ended with no other."""
        value, self._train_accuracy = self._train_accuracy, None
        is_alone = value is not None and split_of(self._owners["accuracy"][1])[0] == "train"
        return [Reading({"accuracy": value})] if is_alone and value is not None else []


def usual_names(written: str) -> list[str]:
    """That name, and the others that it goes by where no further metric claims them."""
    return [name for name, _ in _names_for(written, False)] + list(with_synonyms({written: 0}))


@functools.lru_cache(maxsize=4096)
def _names_for(written: str, is_qualified: bool) -> tuple[tuple[str, int], ...]:
    return ((written, 0), *_other_names(written, is_qualified))


def _other_names(written: str, is_qualified: bool) -> Iterator[tuple[str, int]]:
    split, rest = split_of(written)
    if split is None:
        return
    base = metric_name(rest)
    if base in ("loss", "accuracy"):
        yield f"{split}_{base}", 1
    if is_qualified or (split, base) in (("train", "loss"), ("eval", "accuracy")):
        yield base, 1 + (_PREFERRED_FOR_LOSS if base == "loss" else _PREFERRED).index(split)
