"""Gives a log's metrics their usual names too: `valid_loss` is `eval_loss`, `train/loss` is `loss`."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ...core.scoring.lessons import Lesson
from .clues import Clues
from .formats.base import Reading
from .names import metric_name, split_of, with_synonyms

_PREFERRED_FOR_LOSS = ("train", "eval", "test")
_PREFERRED = ("eval", "test", "train")
_REPEATED_TEST, _UNLABELLED, _NAMED_APART, _OF_A_BATCH = 1.25, 1.5, 1.75, 2.5
"""Places in that preference, where validation has 1 and training 3. A test set that is scored again and again
serves as validation, a log that has `acc` and `val_acc` keeps them apart, and a batch is training's."""
_QUALITY = re.compile(r"acc|f1|auc|top_?\d|prec|recall|iou|dice|bleu|rouge|mcc|err")


class _Offer(NamedTuple):
    """A metric that could go by some name. The lowest preference gets it."""

    preference: float
    written: str
    is_of_a_batch: bool = False


class Synonyms:
    """Decides which of a log's metrics goes by each name, so that no curve mixes two.

    `loss` is training's, and any other name is validation's, or else the test's or training's. A framework
    knows its names, so there a metric that is called so keeps the name. One that loses it gets `train_`.
    """

    def __init__(self, clues: Clues) -> None:
        named = (one for one in clues.lessons if one.kind == "name")
        self._owners = {
            one.metric: _Offer(one.preference, one.owner)
            for one in sorted(named, key=lambda one: -one.preference)
        }
        self._given: set[str] = set()
        self._held: dict[str, float] = {}
        """The last values that were kept from a name, for the case that nothing better takes it."""
        self._evaluated: set[str] = set()
        """The names on lines from the middle of an evaluation."""
        self._seen: Counter[str] = Counter()
        self._first_epoch: float | None = None
        self._fold: float | None = None
        self._has_folds = clues.has_learnt("folds")

    def add_to(self, reading: Reading, is_own_format: bool, is_train_loss_a_mean: bool) -> None:
        """Adds the names. `is_train_loss_a_mean` means over the whole run, as a Trainer's at its end is."""
        if reading.is_partial:
            self._evaluated.update(metric_name(split_of(one)[1]) for one in reading.qualified)
            self._held = {name: one for name, one in self._held.items() if name not in self._evaluated}
            reading.metrics = {}
        if reading.fold is not None and self._is_one_of_several_folds(reading):
            reading.metrics = {f"fold_{name}": value for name, value in reading.metrics.items()}
            return
        if reading.is_of_a_batch and self._first_epoch is None:
            self._first_epoch = reading.epoch
        printed, named = reading.metrics, dict[str, float]()
        for offer, name in sorted(self._offers(reading, is_own_format, is_train_loss_a_mean)):
            if self._takes(offer, name, reading) and not self._is_held(offer, name, reading):
                named[name] = printed[offer.written]
                self._given.add(name)
                continue
            if not (offer.is_of_a_batch and name in self._evaluated):
                self._held[name] = printed[offer.written]
            if name == offer.written and not split_of(name)[0]:
                named.setdefault(f"train_{name}", printed[name])
        if is_own_format:
            kept = {name: value for name, value in printed.items() if name in named or split_of(name)[0]}
            reading.metrics = kept | named
        else:
            reading.metrics = printed | named | with_synonyms(printed)

    def _is_one_of_several_folds(self, reading: Reading) -> bool:
        if self._fold not in (None, reading.fold) and not self._has_folds:
            self._has_folds, self._held = True, {}
            reading.lessons += (Lesson("folds", name) for name in sorted(self._given))
        self._fold = reading.fold
        return self._has_folds

    def _offers(
        self, reading: Reading, is_own_format: bool, is_train_loss_a_mean: bool
    ) -> Iterator[tuple[_Offer, str]]:
        for written in reading.metrics:
            if written == "train_loss" and is_train_loss_a_mean:
                continue
            split = split_of(written)[0]
            self._seen.update([written] * (split == "test"))
            for name, preference in _names_for(written, written in reading.qualified):
                if not is_own_format or name.endswith("loss") or split_of(name)[0]:
                    yield _Offer(preference, written), name
                elif not split and reading.is_of_a_batch and _QUALITY.search(name):
                    yield _Offer(_OF_A_BATCH, written, True), name
                elif split == "eval" and written not in reading.qualified and not written.startswith("eval_"):
                    yield _Offer(_NAMED_APART, written), name
                elif not split or self._seen[written] > 1:
                    yield _Offer(_REPEATED_TEST if split else _UNLABELLED, written), name
                else:
                    yield _Offer(preference, written), name

    def _takes(self, offer: _Offer, name: str, reading: Reading) -> bool:
        """Whether the name is this metric's. If it was another's before, the reading says so."""
        owner = self._owners.setdefault(name, offer)
        is_same = owner[1:] == offer[1:]
        if offer.preference < owner.preference:
            self._owners[name] = offer
            if name in self._given and not is_same:
                reading.lessons.append(Lesson("name", name, offer.written, offer.preference))
        return is_same or self._owners[name] is offer

    def _is_held(self, offer: _Offer, name: str, reading: Reading) -> bool:
        """Whether it is training's, and validation's may yet come. For a batch, the first epoch shows."""
        if offer.is_of_a_batch:
            return name in self._evaluated or (reading.epoch == self._first_epoch and reading.epochs != 1)
        return name == "accuracy" and split_of(offer.written)[0] == "train"

    def close(self) -> list[Reading]:
        """The values that were kept from a name which nothing else took, and the test set's names."""
        last = Reading({name: value for name, value in self._held.items() if name not in self._given})
        tests = (name for name in self._given if split_of(self._owners[name].written)[0] == "test")
        last.of_test_set, self._held = {name for name in tests if not split_of(name)[0]}, {}
        return [last] if last.metrics or last.of_test_set else []


def usual_names(written: str) -> list[str]:
    """That name, and the others that it goes by where no further metric claims them."""
    return [name for name, _ in _names_for(written, False)] + list(with_synonyms({written: 0}))


@functools.lru_cache(maxsize=4096)
def _names_for(written: str, is_qualified: bool) -> tuple[tuple[str, int], ...]:
    split, rest = split_of(written)
    names, base = [(written, 0)], metric_name(rest)
    if split and base in ("loss", "accuracy"):
        names.append((f"{split}_{base}", 1))
    if split and (is_qualified or (split, base) in (("train", "loss"), ("eval", "accuracy"))):
        names.append((base, 1 + (_PREFERRED_FOR_LOSS if base == "loss" else _PREFERRED).index(split)))
    return tuple(names)
