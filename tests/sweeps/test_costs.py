"""What the policy makes of a trial's costs, and how scores on a sample of the dev rows are compared."""

import dataclasses
import math
import random
import time
from statistics import fmean, stdev

import pytest

from sweeps import Sweep
from sweeps.core.evaluations import PARTS, EvaluationPlan, Sample, Timing, errors_of, sample_of
from sweeps.core.rungs import RUNGS, reaches_rung
from sweeps.core.scoring.curve import Curve, Report
from sweeps.core.scoring.objective import Objective
from sweeps.core.state import Pruned, Status, TrialState
from sweeps.policies.base import Action
from sweeps.policies.costs import Costs
from sweeps.policies.registry import make_policy
from tests.simulation import Simulation
from tests.support import LOSS

ACCURACY = Objective("accuracy", "max")
MANY, FEW = (5, 10, 20, 30, 40, 50, 70), (20, 30, 50)


@pytest.mark.parametrize(
    ("costs", "objective", "rungs", "rows"),
    [
        (Costs(2, 0.9, 9000), ACCURACY, RUNGS, 0),
        (Costs(1000, 2, 9000), ACCURACY, RUNGS, 0),
        (Costs(1000, 15, 9000), ACCURACY, MANY, 0),
        (Costs(1000, 50, 6400), ACCURACY, MANY, 1280),
        (Costs(1000, 100, 640), ACCURACY, MANY, 128),
        (Costs(1000, 400, 640), ACCURACY, FEW, 128),
        (Costs(1000, 400, 640), Objective("eval_loss", "min"), MANY, 32),
        (Costs(1000, 900, 640), ACCURACY, (), 128),
        (Costs(1000, 50, 200), ACCURACY, FEW, 0),
        (Costs(1000, 50, 0), ACCURACY, FEW, 0),
        (Costs(1000, 200, 0), ACCURACY, (), 0),
        (Costs(1000, 50, 6400), Objective("accuracy", "max", "best"), FEW, 0),
        (Costs(1000, 50, 6400), Objective("accuracy", "max", also=(Objective("f1", "max"),)), FEW, 0),
    ],
)
def test_the_rungs_and_the_rows_that_pay(costs, objective, rungs, rows):
    assert make_policy("auto", objective, 18).evaluations(costs) == EvaluationPlan(rungs, rows)


@pytest.mark.parametrize(
    ("prune", "trials", "rungs"), [("auto", 18, FEW), ("auto", 8, FEW), ("auto", 4, ()), ("none", 18, ())]
)
def test_the_fewer_trials_can_be_pruned_the_less_an_evaluation_may_cost(prune, trials, rungs):
    assert make_policy(prune, ACCURACY, trials).evaluations(Costs(1000, 60)).rungs == rungs
    assert make_policy(prune, ACCURACY, trials).evaluations(Costs(1000, 10)).rungs == MANY


def test_optunas_pruners_get_every_rung_on_all_rows():
    assert make_policy("median", ACCURACY, 18).evaluations(Costs(1000, 50, 6400)) == EvaluationPlan(RUNGS, 0)


@pytest.mark.parametrize(
    ("costs", "pays"),
    [
        (Costs(1000, save=10, start=30), True),
        (Costs(1000, save=26), False),
        (Costs(1000, start=51), False),
        (Costs(12, save=0.2, start=0.4), False),
        (Costs(1, save=0.2, start=0.4), True),
        (Costs(1, start=3), False),
    ],
)
def test_whether_a_pause_pays(costs, pays):
    assert make_policy("auto", ACCURACY, 18).pausing_pays(costs) is pays


@pytest.mark.parametrize(("keys", "pauses"), [({}, False), ({"checkpoint": {"pause": True}}, True)])
def test_a_slow_start_is_measured_and_ends_the_pauses_unless_the_user_insists(keys, pauses, monkeypatch):
    now = [0.0]

    def loss(params, step):
        now[0] += 1 + 30 * (step == 1)
        return params["x"] + 1 / step

    monkeypatch.setattr(time, "time", lambda: now[0])
    simulation = Simulation(Sweep(trainable=print, objective=LOSS, space={"x": range(8)}, **keys), loss=loss)
    simulation.run()
    assert (len(simulation.assignments) > 8) is pauses
    assert ("starting them takes too long" in " ".join(simulation.watcher.notes)) is not pauses


def test_the_distance_of_two_error_vectors_is_the_standard_error_of_the_gap():
    """Two models share the difficulty of each row, which is far larger than what sets them apart."""
    generator, gaps, errors = random.Random(0), [], []
    for _ in range(400):
        hard = [generator.gauss(0, 10) for _ in range(256)]
        rows = [[one + generator.gauss() for one in hard] for _ in "ab"]
        samples = [[own[index] for index in sample_of(256, 64)] for own in rows]
        vectors = [errors_of(lambda n, own=own: {"m": fmean(own[n::PARTS])}, 64, 256)["m"] for own in samples]
        gaps.append(fmean(samples[0]) - fmean(samples[1]) - (fmean(rows[0]) - fmean(rows[1])))
        errors.append(math.dist(*vectors))
    assert stdev(gaps) == pytest.approx(0.153, rel=0.1)
    assert fmean(errors) == pytest.approx(0.153, rel=0.1)


def on_sample(step, value, rows=128, errors=(0.0,), **whole):
    return Report(
        step, 100, {"sample/accuracy": value, **whole}, sample=Sample(rows, {"accuracy": [*errors]})
    )


def curve_of(*reports, objective=ACCURACY):
    curve = Curve(objective)
    for report in reports:
        curve.add(report)
    return curve


def test_a_samples_score_stands_for_a_rung_and_never_for_a_completed_trial():
    own = Report(30, 100, {"accuracy": 0.9}, sample=Sample(128))
    curve, status = (
        curve_of(on_sample(10, 0.1), on_sample(20, 0.2), own, on_sample(40, 0.4, rows=64)),
        Status(),
    )
    status.start()
    status.follow(curve)
    assert (status.rungs, status.score, status.score_rows) == ({10: 0.1, 20: 0.2}, 0.2, 128)
    curve.add(on_sample(100, 0.5, accuracy=0.6))
    status.finish(curve)
    assert (status.score, status.score_rows, status.compared_score) == (0.6, 0, 0.5)
    assert Status.from_json(status.to_json()) == status

    unscored = Status(TrialState.RUNNING)
    unscored.finish(curve_of(on_sample(10, 0.1), on_sample(100, 0.5)))
    assert (unscored.state, unscored.score) == ("failed", None)


def test_what_only_the_sample_may_be_to_blame_for_ends_no_trial():
    unknown_error = dataclasses.replace(on_sample(20, 0.2), sample=Sample(128))
    one_class = on_sample(30, 0.3, **{"sample/predicted_classes": 1})
    curve = curve_of(on_sample(10, math.nan), unknown_error, one_class)
    assert (curve.divergence, curve.rungs, curve.protected) == (None, {20: 0.2, 30: 0.3}, [20, 30])


def verdict(*statuses):
    policy = make_policy("auto", ACCURACY, 18)
    for number, status in enumerate(statuses):
        policy.enter(str(number))
        last = policy.judge(str(number), status, False, (), False)
        if status.state is TrialState.COMPLETED:
            policy.end(str(number), status)
    return last


def flat(value, error=0.0, rows=128, **more):
    return Status(rungs={30: value, 40: value}, sample_rows=rows, errors={40: [error]}, **more)


def test_a_gap_within_its_sampling_error_prunes_nobody():
    assert verdict(flat(0.8), flat(0.75, error=0.02)) == Pruned(40, 0.75, pytest.approx(0.77))
    assert verdict(flat(0.8), flat(0.75, error=0.04)) is Action.CONTINUE
    assert isinstance(verdict(flat(0.8, error=0.04), flat(0.75, error=0.04)), Pruned)


@pytest.mark.parametrize("rows", [0, 64])
def test_scores_on_other_rows_prune_nobody(rows):
    assert verdict(flat(0.9), flat(0.1, rows=rows)) is Action.CONTINUE
    assert verdict(flat(0.5), flat(0.9, rows=rows), flat(0.5)) is Action.CONTINUE


@pytest.mark.parametrize(("sample_score", "score", "is_pruned"), [(0.6, 0.99, False), (0.99, 0.6, True)])
def test_a_completed_trial_sets_the_bar_with_its_last_score_on_the_sample(sample_score, score, is_pruned):
    done = flat(0.8, _state=TrialState.COMPLETED, score=score, sample_score=sample_score)
    assert isinstance(verdict(done, flat(0.7)), Pruned) is is_pruned


class Sampled(Simulation):
    """Its trials ask for a plan and follow it, as built-in tasks do. On the sample a loss is 100 higher."""

    def __init__(self, timing, count=12, **keys):
        params = {"model": {"layers": 1, "hidden": 16, "heads": 2}, "data": "generated", "steps": 20}
        keys = {"objective": LOSS, "space": {"lr": [n + 1 for n in range(count)]}} | keys
        super().__init__(Sweep(trainable="pair_classification", params=params, **keys), save=None)
        self.timing, self.plans, self.timed = timing, {}, 0

    def _report(self, assignment, step, total):
        plan = self.plans.get(assignment.id) or assignment.evaluations
        if assignment.curve.objective.at == "best":
            plan = EvaluationPlan()
        elif plan is None:
            plan, self.timed = self.controller.handle(assignment.id, [self.timing]), self.timed + 1
        self.plans[assignment.id], loss = plan, assignment.params["lr"] + 1 / step
        is_due = reaches_rung(step, total, plan.rungs) or step == total
        metrics = {"sample/loss" if plan.rows else "loss": loss + 100 * bool(plan.rows)} if is_due else {}
        sample = Sample(plan.rows, {"loss": [0]}) if plan.rows else None
        return Report(step, total, metrics | ({"loss": loss} if step == total else {}), sample=sample)


DEAR = Timing(training=1000, evaluation=100, rows=3200)


def test_one_trial_times_an_evaluation_and_all_are_compared_on_one_sample_also_in_later_runs():
    first = Sampled(DEAR)
    results = first.run()
    assert (first.timed, {plan.rows for plan in first.plans.values()}) == (1, {320})
    assert (results.best.score, results.trials[-1].state) == (1.05, "pruned")
    later = Sampled(dataclasses.replace(DEAR, evaluation=900), count=14)
    assert [trial.state for trial in later.run().trials if trial.params["lr"] > 12] == ["pruned"] * 2
    assert [plan.rows for plan in later.plans.values()] == [320, 320]


def test_a_folder_that_was_compared_on_all_rows_stays_so():
    Sampled(Timing(1000, 0.1, 3200)).run()
    later = Sampled(Timing(1000, 50, 3200), count=13)
    later.run()
    assert list(later.plans.values()) == [EvaluationPlan(FEW, 0)]


def test_where_no_evaluation_pays_all_trials_complete_and_the_run_says_why():
    simulation = Sampled(Timing(10, 100), count=3)
    assert [trial.state for trial in simulation.run().trials] == ["completed"] * 3
    (note,) = (note for note in simulation.watcher.notes if "pruned" in note)
    assert "an evaluation takes too long" in note


@pytest.mark.parametrize(("timing", "again"), [(DEAR, 2), (Timing(1000, 0.1, 3200), 0)])
def test_an_edit_to_at_best_runs_again_the_trials_that_left_out_evaluations(timing, again):
    Sampled(timing, count=2).run()
    later = Sampled(timing, count=2, objective=LOSS | {"at": "best"})
    assert (later.run().best.score, len(later.assignments)) == (1.05, again)
