"""What the two language-model tasks share: their data files, and how those are split."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from sweeps.core.errors import InputError, Problem
from sweeps.core.validation import Count
from sweeps.own.search_spaces import Layout

from ..data.dividing import UNUSED_WEIGHTS, Weights, at_random, in_order, overlap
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
        return replace(self, documents=documents, rows=[self.rows[index] for index in indices], is_drawn=True)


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

    def data_files(self) -> dict[str, str]:
        """The files that are read, by the parameter that names each. Raises InputError."""
        if isinstance(self.data, str) and not _is_folder(self.data):
            return {"data": self.data}
        files = find_files(self.data)
        return {f"data.{name}": str(files[name]) for name in ("train", "dev")}

    def splits(self, read: Callable[[str], Corpus[D]]) -> dict[str, Corpus[D]]:
        """The documents of train and, if there are any, of dev. Raises InputError."""
        files = self.data_files()
        if whole := files.get("data"):
            return _divided(read(whole), tuple(self.split), self.shuffle, is_dev_cut=bool(self.eval_examples))
        return {key.removeprefix("data."): read(path) for key, path in files.items()}

    def split_notes(self, splits: Mapping[str, Corpus[D]]) -> Iterator[Problem]:
        if "split" in self.model_fields_set and "data" not in self.data_files():
            yield UNUSED_WEIGHTS
        yield from dict.fromkeys(notice for corpus in splits.values() for notice in corpus.notices)
        if "dev" in splits and splits["dev"].is_table:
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
        return {name: corpus.part(part) for name, part in parts.items() if name != "test"}
    parts = at_random(corpus.keys, weights)
    return {
        name: corpus.part(part if name == "dev" and is_dev_cut else sorted(part))
        for name, part in parts.items()
        if name != "test"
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
