"""Evaluates a Hugging Face Trainer on the sample of its dev rows, and checks that its metrics allow that.

The caller hides the evaluation from the script, and undoes what it changes.
"""

from __future__ import annotations

import contextlib
import copy
import io
import math
import sys
from collections.abc import Callable, Mapping, Sized
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from ...core.evaluations import PARTS, Sample, errors_of, sample_of
from .channel import numbers_of, wrapped

_LOSS = "eval_loss"
_BY_ROW = ("predictions", "label_ids", "inputs", "losses")
_ROUNDS = 4
_MOST_TO_SCRAMBLE = 10**7


def dev_rows(trainer: Any) -> int:
    """Or 0 for several dev sets, and for a stream."""
    dev = trainer.eval_dataset
    is_one_table = isinstance(dev, Sized) and not isinstance(dev, (dict, torch.utils.data.IterableDataset))
    return len(dev) if is_one_table and not getattr(trainer.args, "batch_eval_metrics", False) else 0


class SampleEvaluation:
    """One evaluation of `size` rows, which all ranks make together. It raises what the script raises."""

    def __init__(self, trainer: Any, size: int, objective: str, evaluate: Callable[[], Any]) -> None:
        self._compute = None if objective == _LOSS else trainer.compute_metrics
        self._given: Any = None
        """The `EvalPrediction` that the script's `compute_metrics` got."""
        self._losses: list[float] = []
        self._trainer, total = trainer, dev_rows(trainer)
        subset = _subset(trainer.eval_dataset, sample_of(total, size))
        self._rows, args = len(subset), trainer.args
        batch = max(1, min(args.per_device_eval_batch_size, self._rows // PARTS))
        with (
            contextlib.redirect_stdout(io.StringIO()),  # or the log would have a sample's score, unmarked
            patch.object(args, "per_device_eval_batch_size", batch),
            patch.multiple(
                trainer,
                eval_dataset=subset,
                compute_metrics=self._compute and self._keep_given,
                prediction_step=wrapped(trainer.prediction_step, self._keep_loss),
                _get_eval_sampler=torch.utils.data.SequentialSampler,
            ),
        ):
            measured = numbers_of(evaluate())
            if len(trainer.callback_handler.eval_dataloader.dataset) != self._rows:
                raise ValueError("it evaluates on other rows than its `eval_dataset`")
            self._parts = [self._part(number) for number in range(PARTS)]
        self.sample = Sample(size, errors_of(self._parts.__getitem__, self._rows, total))
        self.metrics = {name: value for name, value in measured.items() if name in self._parts[0]}

    def _keep_given(self, given: Any) -> Any:
        self._given = _rows_of(given, np.arange(self._rows))  # a copy, since the script may change it
        assert self._compute
        return self._compute(given)

    def _keep_loss(self, original: Callable[..., Any], *more: Any, **keywords: Any) -> Any:
        outputs = original(*more, **keywords)
        if outputs[0] is not None:
            self._losses += self._trainer.accelerator.gather(outputs[0].mean().reshape(1)).tolist()
        return outputs

    def _part(self, number: int) -> dict[str, float]:
        losses = self._losses[len(self._losses) * number // PARTS : len(self._losses) * (number + 1) // PARTS]
        part = {_LOSS: sum(losses) / len(losses)} if losses else {}
        with contextlib.suppress(Exception):  # as an AUC does with one class. Then the error is unknown.
            part = self._score(self._given, np.arange(number, self._rows, PARTS)) | part
        return part

    def _score(self, given: Any, rows: Any) -> dict[str, float]:
        computed = numbers_of(self._compute(_rows_of(given, rows))) if self._compute and given else {}
        return {name if name.startswith("eval_") else f"eval_{name}": n for name, n in computed.items()}

    def sound_metrics(self) -> list[str]:
        """Those that are seen to depend on the rows that they are given, and not on their order.

        A metric that looks its references up by position does depend on it. That may not show while the
        model gives one answer to all, so it is also tried on scrambled predictions.
        """
        generator, rows, seen = np.random.default_rng(0), np.arange(self._rows), list(self._parts)
        with contextlib.redirect_stdout(io.StringIO()):
            for is_scrambled in (False, True) * _ROUNDS if self._given else ():
                try:
                    given = _scrambled(self._given, generator) if is_scrambled else self._given
                    in_order, shuffled = (
                        self._score(given, one) for one in (rows, generator.permutation(rows))
                    )
                except Exception:  # scrambled predictions may be impossible ones
                    if is_scrambled:
                        continue
                    raise
                if any(_differ(value, shuffled.get(name, math.inf)) for name, value in in_order.items()):
                    return []
                if is_scrambled:
                    seen.append(in_order)
        groups = seen[:PARTS], seen[PARTS:]
        return [
            name
            for name in self.sample.errors
            if any(len({one[name] for one in group if name in one}) > 1 for group in groups)
        ]


def _differ(one: float, other: float) -> bool:
    return not (
        math.isclose(one, other, rel_tol=1e-4, abs_tol=1e-7) or (math.isnan(one) and math.isnan(other))
    )


def _subset(dataset: Any, indices: list[int]) -> Any:
    """In order of length, which spares padding."""

    def length(index: int) -> int:
        row = dataset[index]
        return len(row.get("input_ids", ())) if isinstance(row, Mapping) else 0

    indices = sorted(indices, key=length)
    datasets = sys.modules.get("datasets")
    has_columns = isinstance(dataset, getattr(datasets, "Dataset", ()))
    if has_columns:  # of which the Trainer drops the unused ones
        return dataset.select(indices, keep_in_memory=True)
    return torch.utils.data.Subset(dataset, indices)


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Changes each array within the tuples and mappings that a model's outputs come in."""
    if isinstance(value, Mapping):
        return {name: _mapped(one, change) for name, one in value.items()}
    if isinstance(value, (tuple, list)):
        return type(value)(_mapped(one, change) for one in value)
    if value is not None and not isinstance(value, np.ndarray):
        raise TypeError("its predictions are not arrays")
    return None if value is None else change(value)


def _rows_of(given: Any, rows: Any) -> Any:
    fields = {name: getattr(given, name) for name in _BY_ROW if getattr(given, name, None) is not None}
    return type(given)(**{"label_ids": None} | _mapped(fields, lambda array: array[rows]))


def _scrambled(given: Any, generator: np.random.Generator) -> Any:
    def scramble(array: Any) -> Any:
        return generator.permuted(array) if array.size <= _MOST_TO_SCRAMBLE else array

    given = copy.copy(given)
    given.predictions = _mapped(given.predictions, scramble)
    return given
