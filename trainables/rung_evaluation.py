"""How a built-in task is evaluated before its end: at the rungs and on the rows that the policy chose."""

import time
from collections.abc import Iterable
from statistics import median_low
from typing import Any

import numpy as np

from sweeps.core.evaluations import (
    PARTS,
    SAMPLE,
    TIMED_ROWS,
    EvaluationPlan,
    Sample,
    Timing,
    errors_of,
    sample_of,
)
from sweeps.core.rungs import reaches_rung

from .data.batches import Array
from .workload import Workload


class RungEvaluation:
    """Decides when one attempt is evaluated, and on which rows. All ranks call each method together."""

    def __init__(self, workload: Workload[Any], total: int) -> None:
        self._workload, self._total, self._objective = workload, total, workload.trial.objective
        # Under `at: best` each evaluation may be the trial's score, which no policy may change.
        self._plan = EvaluationPlan() if self._objective.at == "best" else workload.trial.evaluations

    def is_due(self, step: int, step_seconds: Iterable[float]) -> bool:
        """Whether the step is a planned rung. A run's first rung times an evaluation, to get the plan."""
        if self._plan is None and step < self._total and reaches_rung(step, self._total):
            timing = self._timing(median_low(step_seconds) * self._total)
            self._plan = self._workload.trial.ask_for_evaluations(timing)
        return self._plan is not None and reaches_rung(step, self._total, self._plan.rungs)

    @property
    def rows(self) -> int:
        """The size of the sample that trials are compared on, or 0 for the whole dev set."""
        return self._plan.rows if self._plan and self._workload.dev_rows else 0

    def _timing(self, training_seconds: float) -> Timing:
        workload, began = self._workload, time.perf_counter()
        if (rows := workload.dev_rows) and self._objective.metric in self.on_sample(TIMED_ROWS)[1].errors:
            return Timing(training_seconds, (time.perf_counter() - began) * max(1, rows / TIMED_ROWS), rows)
        began = time.perf_counter()
        self.on_all_rows()
        return Timing(training_seconds, time.perf_counter() - began)

    def on_all_rows(self) -> dict[str, float]:
        """The dev set's metrics. Other sets wait for the trial's end, unless an objective is on them."""
        metrics = self._workload.evaluate_dev(is_for_pruning=True)
        has_all = all(one.metric in metrics for one in (self._objective, *self._objective.also))
        return metrics if has_all else metrics | self._workload.other_metrics()

    def on_sample(self, size: int) -> tuple[dict[str, float], Sample]:
        """The metrics of a sample of the dev set, under names that mark them as a sample's."""
        workload = self._workload
        rows: Array = np.array(sample_of(workload.dev_rows, size))
        table = workload.measure_dev(rows, is_for_pruning=True)
        errors = errors_of(
            lambda part: workload.metrics_of(table[part::PARTS], rows[part::PARTS], may_fail=True),
            len(rows),
            workload.dev_rows,
        )
        metrics = {SAMPLE + name: value for name, value in workload.metrics_of(table, rows).items()}
        return metrics, Sample(size, errors)
