"""`params.metrics` in a trial: keeps the dev rows for the user's function, and calls it on the first rank."""

import functools
import json
import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sweeps.core import metric_function

from .data.tables import Row

_ROWS = "dev_rows.jsonl"


def write_rows(tokens: Path, rows: Iterable[Row]) -> None:
    """Stores the dev rows in the folder of the tokenised data."""
    (tokens / _ROWS).write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))


class UserMetric:
    """The function that `written` names, loaded anew for each attempt."""

    def __init__(self, written: str, tokens: Path) -> None:
        self._written, self._tokens = written, tokens

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        return metric_function.load(self._written)

    @functools.cached_property
    def _lines(self) -> list[str]:
        return (self._tokens / _ROWS).read_text().splitlines()

    def __call__(self, predictions: Sequence[Any], rows: Iterable[int], device: Any) -> dict[str, float]:
        """Its metrics of these dev rows. It can change neither the rows nor what training draws."""
        import torch

        with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
            function = self._function
            random.seed(0)
            np.random.seed(0)
            torch.default_generator.manual_seed(0)
            given = function(list(predictions), [json.loads(self._lines[row]) for row in rows])
        return metric_function.numbers_in(given)
