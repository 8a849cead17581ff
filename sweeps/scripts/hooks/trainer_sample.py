"""Evaluates a Hugging Face Trainer on the sample of its dev rows, and checks that its metrics allow that.

The caller hides the evaluation from the script, and undoes what it changes.
"""

from __future__ import annotations

import contextlib
import copy
import io
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sized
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
_MOST_GROUPS = 32


def dev_rows(trainer: Any) -> int:
    """The size of the dev set, or 0 where no sample can be drawn: for several sets, and for a stream."""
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
        """The metrics that are seen to depend on the rows, but neither on their order nor on their groups.

        One that looks its references up by position depends on the order. That may not show while the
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
                if _alike([in_order, shuffled]).keys() != in_order.keys():
                    return []
                if is_scrambled:
                    seen.append(in_order)
            grouped = grouped_metrics(self._given, lambda one: self._score(one, rows)) if self._given else ()
        varying = {
            name
            for scores in (seen[:PARTS], seen[PARTS:])
            for name in self.sample.errors
            if len({one[name] for one in scores if name in one}) > 1
        }
        return sorted(varying.difference(grouped))


def grouped_metrics(given: Any, score: Callable[[Any], dict[str, float]]) -> set[str]:
    """The metrics that group the rows of an `EvalPrediction` by an id, as MRR does by the query's.

    A sample tears such groups apart, mostly into single rows, so that its scores say nothing of them. So the
    rows are put into groups here. A column is an id to a metric that changes with the grouping, and does not
    when the groups swap their values. With a label's column, both matter. An id is missed if the metric looks
    it up in a table of its own.
    """
    generator, found = np.random.default_rng(0), set[str]()
    rows = min(map(len, _arrays_in(given.predictions)))
    given = _rows_of(given, np.arange(rows))
    mixed = generator.permutation(rows)  # a good model is right however the rows are grouped
    given.predictions = _mapped(given.predictions, lambda array: array[mixed])
    for column in _possible_ids(given):
        own = column.copy()
        with contextlib.suppress(Exception):  # the values may be impossible ones for their rows
            found |= _grouped_by(column, lambda: score(given), generator)
        column[:] = own
    return found


def _possible_ids(given: Any) -> Iterator[Any]:
    """Views of the columns with several whole numbers. Of a wide array, only those at its ends."""
    for array in _arrays_in([getattr(given, name, None) for name in _BY_ROW]):
        columns = list(np.atleast_2d(array.T)) if array.ndim <= 2 else []
        for column in columns[:2] + columns[2:][-2:]:
            if column.dtype.kind in "iuf" and len(np.unique(column)) > 2 and (column == column.round()).all():
                yield column


def _grouped_by(column: Any, score: Callable[[], dict[str, float]], generator: Any) -> set[str]:
    """The metrics to which this column is an id. It is overwritten."""
    values, by_grouping = np.unique(column), list[dict[str, float]]()
    for _ in range(_ROUNDS):
        groups, by_naming = generator.permutation(len(column)) % min(len(values), _MOST_GROUPS), []
        for _ in range(_ROUNDS):
            column[:] = generator.permutation(values)[groups]
            by_naming.append(score())
        by_grouping.append(_alike(by_naming))
        if not (candidates := set.intersection(*map(set, by_grouping))):
            break
    return candidates - _alike(by_grouping).keys()


def _alike(scores: list[dict[str, float]]) -> dict[str, float]:
    """The metrics that have the same value in all."""
    return {
        name: value
        for name, value in scores[0].items()
        if not any(_differ(value, other.get(name, math.inf)) for other in scores[1:])
    }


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


def _arrays_in(value: Any) -> list[Any]:
    arrays: list[Any] = []
    _mapped(value, arrays.append)
    return arrays


def _rows_of(given: Any, rows: Any) -> Any:
    fields = {name: getattr(given, name) for name in _BY_ROW if getattr(given, name, None) is not None}
    return type(given)(**{"label_ids": None} | _mapped(fields, lambda array: array[rows]))


def _scrambled(given: Any, generator: np.random.Generator) -> Any:
    def scramble(array: Any) -> Any:
        return generator.permuted(array) if array.size <= _MOST_TO_SCRAMBLE else array

    given = copy.copy(given)
    given.predictions = _mapped(given.predictions, scramble)
    return given
