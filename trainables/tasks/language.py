"""What the two language-model tasks share: their data files, and how those are split."""

import itertools
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from search_spaces.layouts import Layout
from sweeps.core.errors import InputError, Problem
from sweeps.core.validation import Count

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


class LanguageParams(TrainingParams):
    data: Annotated[str, Field(min_length=1)]
    """The data file, or `generated`."""
    split: Annotated[list[float], PlainValidator(_weights, json_schema_input_type=str | list[float])] = [
        949,
        50,
        1,
    ]
    """The weights of train, dev and test, which take the documents in this order. Test is left untouched."""
    eval_examples: Count | None = None
    """Evaluates on only this many examples of the dev split, and of each benchmark."""

    def eval_size(self, layout: Layout) -> int:
        """Logits over a whole vocabulary leave no room for a larger pass."""
        return self.eval_batch_size or self.pass_size(layout)

    def split_ranges(self, documents: int) -> dict[str, range]:
        """The documents of train and, if it has weight, of dev. Raises InputError if either gets none."""
        ends = [round(documents * weight / sum(self.split)) for weight in itertools.accumulate(self.split)]
        ranges = {"train": range(ends[0]), **({"dev": range(ends[0], ends[1])} if self.split[1] else {})}
        for name, part in ranges.items():
            if not part:
                cause = f"params.split leaves none of the {documents} documents for {name}"
                raise InputError(
                    Problem(cause, "Give it more weight, or use more data.", ("params", "split"))
                )
        return ranges


def existing(path: str, parameter: str) -> Path:
    if not Path(path).is_file():
        cause = f"the data file {path} {'is a folder' if Path(path).is_dir() else 'does not exist'}"
        raise InputError(Problem(cause, "Give the path of a file.", ("params", parameter), kind="absent"))
    return Path(path)
