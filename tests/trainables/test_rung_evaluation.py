"""A built-in task follows the policy's plan at the rungs, and its score does not depend on that."""

import numpy as np
import pytest

from sweeps.core.evaluations import EvaluationPlan, Timing
from sweeps.core.scoring.curve import Curve, Report
from sweeps.core.scoring.objective import Objective
from sweeps.own.search_spaces import Layout

from .injection import measure_dev_rows

PARAMS = {
    "model": {"layers": 1, "hidden": 16, "heads": 2},
    "data": "generated",
    "max_length": 29,
    "steps": 20,
}
PLAN = EvaluationPlan((20, 50), rows=32)


def run(runner, task, at="last", ranks=1, **options):
    curve = Curve(Objective("eval_loss", "min", at))
    params = PARAMS | ({} if task == "pair_classification" else {"split": "1,1"})
    return runner.run(task, params, "deepspeed", Layout(data=ranks), curve=curve, **options), curve


def steps_with(outcome, metric):
    return [report.step for report in outcome.of(Report) if metric in report.metrics]


@pytest.mark.parametrize(("task", "ranks"), [("pair_classification", 2), ("causal_lm", 2)])
def test_rungs_are_scored_on_the_sample_and_the_end_on_all_rows(runner, task, ranks):
    outcome, curve = run(runner, task, ranks=ranks, plan=lambda timing: PLAN)
    (timing,) = outcome.of(Timing)
    assert (timing.rows > 32, timing.training > 0, timing.evaluation > 0) == (True, True, True)
    assert (steps_with(outcome, "sample/eval_loss"), steps_with(outcome, "eval_loss")) == ([4, 10, 20], [20])
    assert (list(curve.rungs), list(curve.errors), curve.sample_rows) == ([20, 50], [20, 50], 32)
    _, at_every_rung = run(runner, task, ranks=ranks, evaluations=EvaluationPlan())
    assert curve.score == at_every_rung.score != curve.sample_score


def test_under_at_best_every_rung_has_all_rows_whatever_the_plan(runner):
    outcome, _ = run(runner, "pair_classification", "best", ranks=2, evaluations=PLAN)
    assert steps_with(outcome, "eval_loss") == [1, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20]
    assert steps_with(outcome, "sample/eval_loss") == []


@pytest.mark.parametrize("task", ["pair_classification", "causal_lm", "process_reward"])
def test_some_dev_rows_are_measured_as_they_are_among_all(runner, task):
    params = PARAMS | ({} if task == "pair_classification" else {"split": "9,1", "eval_examples": 5})
    outcome = runner.call(measure_dev_rows, task, params, "deepspeed", Layout(data=2))
    first, second = (np.load(outcome.dir / f"{rank}.npz") for rank in range(2))
    assert first["some"] == pytest.approx(first["whole"][[4, 0, 3]], rel=1e-5, abs=1e-6)
    assert (first["some"] == second["some"]).all()
    assert outcome.series("loss")[0] > 0
