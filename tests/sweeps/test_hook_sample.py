"""A Trainer script is evaluated on a sample of its dev rows, where its metric allows. It has 60 steps."""

import pytest

from sweeps.core.evaluations import EvaluationPlan, Timing
from sweeps.core.scoring.objective import Objective
from tests.sweeps.hooked import ScriptTrial, by_hand, python_of

heavy = pytest.mark.heavy
ACCURACY = Objective("accuracy", "max")


def run(kind, objective=ACCURACY, venv=None, **keys):
    trial = ScriptTrial([python_of(venv), "sampled_trainer.py", "${trial_dir}", kind], objective, keys)
    outcome = trial.attempt(plan=lambda timing: EvaluationPlan((20, 30, 50), 160 * bool(timing.rows)))
    assert (outcome.ended.error, outcome.ended.stopped, trial.notes) == (None, False, [])
    (timing,) = outcome.of(Timing)
    return trial, timing


@pytest.mark.parametrize("venv", [None, pytest.param("transformers4", marks=heavy)])
def test_rungs_are_scored_on_the_sample_and_the_end_on_all_rows_as_by_hand(venv):
    trial, timing = run("by_labels", venv=venv)
    curve, result = trial.curve, trial.result
    assert result == by_hand(python_of(venv), "sampled_trainer.py", "hand", "by_labels")
    assert (timing.rows, timing.evaluation > 0, timing.training > 0) == (400, True, True)
    assert [step for step, _ in trial.series("sample/accuracy")] == [12, 18, 30, 60]
    assert trial.series("accuracy") == [(20 * n, one[0]) for n, one in enumerate(result["scores"], 1)]
    assert (list(curve.rungs), list(curve.errors), curve.sample_rows) == ([20, 30, 50], [20, 30, 50], 160)
    assert curve.score == result["scores"][-1][0]
    assert curve.sample_score == pytest.approx(curve.score, abs=0.15)


@pytest.mark.parametrize(
    "kind", ["by_position", *(pytest.param(one, marks=heavy) for one in ("all_rows", "often"))]
)
def test_a_metric_that_needs_all_rows_in_order_gets_them_as_does_a_script_that_evaluates_often(kind):
    trial, timing = run(kind)
    assert (timing.rows, trial.series("sample/accuracy"), trial.curve.sample_rows) == (0, [], 0)
    assert {20, 30, 50} <= trial.curve.rungs.keys()
    assert trial.curve.score == trial.result["scores"][-1][0]


@heavy
def test_the_loss_is_sampled_whatever_the_scripts_other_metrics_need():
    trial, timing = run("all_rows", Objective("eval_loss", "min"))
    assert (timing.rows, list(trial.curve.errors)) == (400, [20, 30, 50])
    assert trial.curve.sample_score == pytest.approx(trial.curve.score, abs=0.1)


@heavy
def test_two_ranks_share_the_sample():
    trial, timing = run("by_labels", launcher="torchrun", ranks=2)
    assert [step for step, _ in trial.series("sample/accuracy")] == [6, 9, 15, 30]
    assert (timing.rows, list(trial.curve.errors)) == (400, [20, 30, 50])
