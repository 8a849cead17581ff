"""What the two language-model tasks share: their data files, and how those are split."""

import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator

from sweeps.core.errors import InputError, Problem
from sweeps.core.validation import Count
from sweeps.own.search_spaces import Layout

from ..data.indexed import indexed_files
from ..data.splits import Data, find_files
from ..params import TrainingParams

GENERATED_NOTE = Problem(
    "This sweep runs on generated data, so its scores say nothing about a real task",
    "Give your own with `--set params.data=FILE`.",
    kind="note",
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


_Weights = Annotated[list[float], PlainValidator(_weights, json_schema_input_type=str | list[float])]


class LanguageParams(TrainingParams):
    data: Data
    """A file to split, `{train: FILE, dev: FILE}`, a folder with such files, or `generated`."""
    split: _Weights = [949, 50, 1]
    """The weights of train, dev and test, which take one file's documents in this order."""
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

    def splits(self, count: Callable[[str], int]) -> dict[str, tuple[str, slice]]:
        """The file of each split, and its documents in that. `count` gives how many a file has."""
        files = self.data_files()
        if whole := files.get("data"):
            return {name: (whole, part) for name, part in self._shares(count(whole)).items()}
        return {key.removeprefix("data."): (path, slice(0, count(path))) for key, path in files.items()}

    def split_notices(self) -> Iterator[Problem]:
        if "split" in self.model_fields_set and "data" not in self.data_files():
            yield Problem(
                "params.split has no effect, since train and dev have their own files", kind="notice"
            )

    def _shares(self, documents: int) -> dict[str, slice]:
        """The documents of train and, if it has weight, of dev. Raises InputError if either gets none."""
        ends = [round(documents * weight / sum(self.split)) for weight in itertools.accumulate(self.split)]
        ranges = {"train": slice(0, ends[0]), **({"dev": slice(ends[0], ends[1])} if self.split[1] else {})}
        for name, part in ranges.items():
            if part.start == part.stop:
                cause = f"params.split leaves none of the {documents} documents for {name}"
                raise InputError(
                    Problem(cause, "Give it more weight, or use more data.", ("params", "split"))
                )
        return ranges


def _is_folder(data: str) -> bool:
    """Paths are absolute by now, and `generated` is not."""
    return Path(data).is_absolute() and Path(data).is_dir() and not indexed_files(data)


def existing(path: str, parameter: str) -> Path:
    if not Path(path).is_file():
        cause = f"the data file {path} {'is a folder' if Path(path).is_dir() else 'does not exist'}"
        raise InputError(Problem(cause, "Give the path of a file.", ("params", parameter), kind="absent"))
    return Path(path)
