import math

import pytest

from sweeps.core.scoring.curve import MAX_SKIPPED, Curve, Report
from sweeps.core.scoring.objective import Objective


def curve_of(*reports, metric="accuracy", mode="max", at="last"):
    curve = Curve(Objective(metric, mode, at))
    for report in reports:
        curve.add(report)
    return curve


@pytest.mark.parametrize(
    ("at", "mode", "score"), [("last", "max", 0.5), ("best", "max", 0.9), ("best", "min", 0.2)]
)
def test_the_score(at, mode, score):
    reports = [Report(step, 3, {"accuracy": value}) for step, value in enumerate([0.2, 0.9, 0.5], 1)]
    assert curve_of(*reports, at=at, mode=mode).score == score


def test_rungs_are_shares_of_the_trials_own_schedule():
    short, long = curve_of(Report(6, 30, {"accuracy": 1})), curve_of(Report(16, 80, {"accuracy": 1}))
    assert short.rungs == long.rungs == {20: 1}


def test_a_rung_waits_for_the_objective():
    curve = curve_of()
    assert curve.add(Report(10, 100, {"loss": 1})) is None
    assert curve.add(Report(12, 100, {"accuracy": 0.5})) == 10
    assert curve.add(Report(13, 100, {"accuracy": 0.6})) is None


@pytest.mark.parametrize(
    ("epochs", "rungs"),
    [
        (1, {}),
        (2, {50: 1}),
        (3, {30: 1, 70: 2}),
        (5, {20: 1, 40: 2, 60: 3, 80: 4}),
        (7, {30: 2, 40: 3, 60: 4, 70: 5, 90: 6}),
        (100, {5: 5, **{rung: rung for rung in range(10, 100, 10)}}),
    ],
)
def test_a_value_stands_only_at_a_rung_that_it_was_measured_near(epochs, rungs):
    reports = [Report(78 * epoch, 78 * epochs, {"accuracy": epoch}) for epoch in range(1, epochs + 1)]
    assert curve_of(*reports).rungs == rungs


@pytest.mark.parametrize("metrics", [{"loss": math.nan}, {"loss": math.inf}, {"accuracy": math.nan}])
def test_a_loss_or_objective_that_is_not_finite_is_divergence(metrics):
    assert "at step 2" in curve_of(Report(1, 9, {"accuracy": 1}), Report(2, 9, metrics), at="best").divergence


def test_another_metric_may_be_nan():
    assert curve_of(Report(1, 9, {"grad_norm": math.nan})).divergence is None


@pytest.mark.parametrize("metric", ["accuracy", "loss"])
def test_skipped_steps_are_healthy_until_there_are_too_many_in_a_row(metric):
    def skipped(first, count):
        return [Report(step, 999, {"loss": math.nan}, skipped=True) for step in range(first, first + count)]

    healthy = [*skipped(1, MAX_SKIPPED - 1), Report(100, 999, {"loss": 1}), *skipped(101, MAX_SKIPPED - 1)]
    assert curve_of(*healthy, metric=metric).divergence is None
    assert "in a row" in curve_of(*skipped(1, MAX_SKIPPED), metric=metric).divergence


def test_an_extra_evaluation_stands_at_its_rung_but_is_never_the_best_score_of_a_finished_trial():
    values = [(10, 0.9, True), (20, 0.5, False), (30, 0.95, True), (100, 0.4, False)]
    reports = [Report(step, 100, {"accuracy": value}, is_extra=is_extra) for step, value, is_extra in values]
    curve = curve_of(*reports, at="best")
    assert (curve.score, curve.score_step, curve.rungs) == (0.5, 20, {10: 0.9, 20: 0.9, 30: 0.95})
