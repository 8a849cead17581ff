"""What the two language-model tasks share: their data files, and how those are split."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, Self, TypeVar

from sweeps.core.errors import InputError, Problem
from sweeps.core.task import MOST_FOLDS, TEST_SPLIT
from sweeps.core.validation import Count
from sweeps.own.search_spaces import Layout

from ..data.dividing import (
    NO_TEST_SPLIT,
    ROWS_OF_A_REFIT,
    UNUSED_WEIGHTS,
    RowsUsed,
    Weights,
    at_random,
    fold_at_random,
    fold_in_order,
    folds_notice,
    in_order,
    overlap,
)
from ..data.indexed import indexed_files
from ..data.splits import Data, find_files
from ..data.tables import Row
from ..params import TrainingParams

GENERATED_NOTE = Problem(
    "This sweep runs on generated data, so its scores say nothing about a real task",
    "Give your own with `--set params.data=FILE`.",
    kind="note",
)


D = TypeVar("D")


@dataclass(frozen=True, eq=False)
class Corpus(Generic[D]):
    """The documents of one file or of one split, which are all of one kind."""

    path: str
    documents: Sequence[D]
    """Equal ones have the same `repr`."""
    rows: Sequence[Row] = ()
    """For each document, the row that a user's metric gets."""
    is_table: bool = False
    """Its documents stand alone, unlike the lines of a text, so a split may draw them at random."""
    notices: Sequence[Problem] = ()
    context_columns: Sequence[str] = ()
    """Those that are put into instructions besides `input`."""
    is_drawn: bool = False
    """It is a split whose rows were drawn at random."""

    @property
    def keys(self) -> list[str]:
        return list(map(repr, self.documents))

    def part(self, indices: Sequence[int]) -> "Corpus[D]":
        if isinstance(indices, range):
            stretch = slice(indices.start, indices.stop)
            return replace(self, documents=self.documents[stretch], rows=self.rows[stretch])
        documents = [self.documents[index] for index in indices]
        rows = [self.rows[index] for index in indices] if self.rows else ()
        return replace(self, documents=documents, rows=rows, is_drawn=self.is_table)

    def __add__(self, other: "Corpus[D]") -> "Corpus[D]":
        """Raises InputError if they are of different kinds."""
        if (self.is_table, type(self.documents[0])) != (other.is_table, type(other.documents[0])):
            cause = f"{self.path} and {other.path} hold different kinds of data, which cannot be joined"
            raise InputError(Problem(cause, "Give both in one form.", ("params", "data")))
        return replace(self, documents=[*self.documents, *other.documents], rows=[*self.rows, *other.rows])


class LanguageParams(TrainingParams):
    data: Data
    """A file to split, `{train: FILE, dev: FILE}`, a folder with such files, or `generated`."""
    split: Weights = [949, 50, 1]
    """The weights of train, dev and test, for one file."""
    shuffle: bool = True
    """Whether a table's rows are drawn at random for the splits, and not taken in their order."""
    eval_examples: Count | None = None
    """Evaluates on only this many examples of the dev split, and of each benchmark."""

    def eval_size(self, layout: Layout) -> int:
        """The examples in one evaluation pass. Logits over a whole vocabulary leave no room for more."""
        return self.eval_batch_size or self.pass_size(layout)

    def held_out(self) -> Self:
        return self.model_copy(update={"eval_examples": None})

    def data_files(self) -> dict[str, str]:
        """The files that are read, by the parameter that names each. Raises InputError."""
        given = {} if self.evaluate_on in (None, TEST_SPLIT) else {"evaluate_on": self.evaluate_on or ""}
        if isinstance(self.data, str) and not _is_folder(self.data):
            return {"data": self.data} | given
        files = find_files(self.data, self.rows_used.needs_dev)
        names = ["train", *["dev"] * (not self.folds), *["test"] * (self.evaluate_on == TEST_SPLIT)]
        return {f"data.{name}": str(files[name]) for name in names if name in files} | given

    def splits(self, read: Callable[[str], Corpus[D]]) -> dict[str, Corpus[D]]:
        """The documents of train and, if there are any, of dev. Raises InputError."""
        files = self.data_files()
        is_cut, used = bool(self.eval_examples), self.rows_used
        splits = {key.removeprefix("data."): read(path) for key, path in files.items()}
        if whole := splits.pop("data", None):
            splits |= _divided(whole, tuple(self.split), self.shuffle, is_cut)
        if self.evaluate_on:  # it gives no tokens to train on, so those need not be made again
            if not (held_out := splits.get("evaluate_on") or splits.get("test")):
                raise InputError(NO_TEST_SPLIT)
            return {"train": held_out, "dev": held_out}
        return _as_used(splits["train"], splits.get("dev"), used, self.shuffle, is_cut)

    def split_notes(self, splits: Mapping[str, Corpus[D]]) -> Iterator[Problem]:
        if "split" in self.model_fields_set and "data" not in self.data_files():
            yield UNUSED_WEIGHTS
        yield from dict.fromkeys(notice for corpus in splits.values() for notice in corpus.notices)
        if self.folds and not self.evaluate_on:
            yield folds_notice(self.folds, sum(len(one.documents) for one in splits.values()))
        elif "dev" in splits and splits["dev"].is_table and not (self.refit or self.evaluate_on):
            yield from _overlap(splits["train"], splits["dev"])


def dev_for_metric(splits: Mapping[str, Corpus[D]]) -> Corpus[D]:
    """The dev split, which a metric of predictions needs. Raises InputError."""
    if "dev" not in splits:
        cause = "params.split gives dev no weight, so there are no predictions to score"
        raise InputError(Problem(cause, "Give it some, as in 9,1.", ("params", "split")))
    return splits["dev"]


def split_fingerprint(splits: Mapping[str, Corpus[D]]) -> dict[str, str]:
    """Stands for `shuffle`, which is no part of a trial's id, where that has an effect."""
    return {"the split of the data": "drawn"} if splits["train"].is_drawn else {}


@functools.lru_cache(maxsize=8)
def _divided(
    corpus: Corpus[D], weights: tuple[float, ...], shuffle: bool, is_dev_cut: bool
) -> dict[str, Corpus[D]]:
    """Each keeps the file's order. But a dev split that is cut stays shuffled, so that its start is fair."""
    if not (shuffle and corpus.is_table and any(weights[1:])):
        parts = in_order(len(corpus.documents), weights)
        return {name: corpus.part(part) for name, part in parts.items()}
    parts = at_random(corpus.keys, weights)
    return {
        name: corpus.part(part if name == "dev" and is_dev_cut else sorted(part))
        for name, part in parts.items()
    }


@functools.lru_cache(maxsize=MOST_FOLDS)
def _as_used(
    train: Corpus[D], dev: Corpus[D] | None, used: RowsUsed, shuffle: bool, is_dev_cut: bool
) -> dict[str, Corpus[D]]:
    """The train and dev split of a trial. Folds are of both that are given."""
    if used.needs_dev:
        return {"train": train} | ({"dev": dev} if dev else {})
    if isinstance(train.documents, range):
        cause = "folds and refits need rows, and Megatron's data is one stream of tokens"
        raise InputError(
            Problem(cause, "Give the text or the table that it was made from.", ("params", "data"))
        )
    both = train + dev if dev else train
    if used.is_refit:
        return {"train": both, "dev": dev or both.part(range(min(len(both.documents), ROWS_OF_A_REFIT)))}
    parts = (
        fold_at_random(both.keys, used)
        if shuffle and both.is_table
        else fold_in_order(len(both.documents), used)
    )
    return {
        name: both.part(part if name == "dev" and is_dev_cut else sorted(part))
        for name, part in parts.items()
    }


@functools.lru_cache(maxsize=8)
def _overlap(train: Corpus[D], dev: Corpus[D]) -> list[Problem]:
    return overlap(train.keys, dev.keys)


def _is_folder(data: str) -> bool:
    """Paths are absolute by now, and `generated` is not."""
    return Path(data).is_absolute() and Path(data).is_dir() and not indexed_files(data)


def existing(path: str, parameter: str) -> Path:
    if not Path(path).is_file():
        cause = f"the data file {path} {'is a folder' if Path(path).is_dir() else 'does not exist'}"
        raise InputError(Problem(cause, "Give the path of a file.", ("params", parameter), kind="absent"))
    return Path(path)
