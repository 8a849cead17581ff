"""Recorded runs as they would have looked under an `EvaluationPlan`: at its rungs, with its sample's noise.

A recording does not have single rows, so their spread is estimated. Only the part that differs between two
models counts, since all are scored on the same rows. Half of a run's noise stays from rung to rung.
"""

import dataclasses
import itertools
import math
import random
from collections.abc import Sequence
from statistics import median

from ...core.evaluations import PARTS, EvaluationPlan
from .recorded_run import RecordedRun, Stage

_END = 100
_JITTER = 0.6745 * math.sqrt(6)
"""The median size of a second difference of unit normal noise."""


def _variance_of_a_row(value: float, jitter: float, dev_rows: int) -> float:
    """A curve's jitter is taken for its dev set's error, and a value from 0 to 1 for a share of rows."""
    return max(jitter**2 * dev_rows, value * (1 - value) / 2)


def _jitter(run: RecordedRun) -> float:
    values = [value for rung, value in sorted(run.end.rungs.items()) if rung > _END / 4]
    slopes = [after - before for before, after in itertools.pairwise(values)]
    return median([abs(after - before) for before, after in itertools.pairwise(slopes)] or [0]) / _JITTER


def under_plan(
    runs: Sequence[RecordedRun], plan: EvaluationPlan, dev_rows: int, generator: random.Random
) -> list[RecordedRun]:
    jitter = median(map(_jitter, runs))
    return [_run_under(run, plan, dev_rows, jitter, generator) for run in runs]


def _run_under(
    run: RecordedRun, plan: EvaluationPlan, dev_rows: int, jitter: float, generator: random.Random
) -> RecordedRun:
    values = {rung: value for rung, value in run.end.rungs.items() if rung in plan.rungs}
    errors = dict(run.end.errors)
    if run.compared_score is not None:
        values[_END] = run.compared_score
    lasting = [generator.gauss() for _ in range(PARTS)]
    for rung, value in values.items() if plan.rows else ():
        variance = _variance_of_a_row(value, jitter, dev_rows) * (1 / plan.rows - 1 / dev_rows)
        parts = [math.sqrt(variance * PARTS / 2) * (one + generator.gauss()) for one in lasting]
        mean = sum(parts) / PARTS
        values[rung] += mean
        errors[rung] = [(one - mean) / math.sqrt(PARTS * (PARTS - 1)) for one in parts]

    def seen(stage: Stage) -> Stage:
        rungs = {rung: values[rung] for rung in stage.rungs if rung in values}
        return dataclasses.replace(
            stage, rungs=rungs, errors=errors, sample_rows=plan.rows or stage.sample_rows
        )

    stages = [seen(stage) for stage in run.stages if max(stage.rungs) in plan.rungs]
    return dataclasses.replace(run, stages=stages, end=seen(run.end), compared_score=values.get(_END))
