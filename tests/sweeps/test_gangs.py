"""The contract of `Trial`, on real rank processes."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from sweeps.core.messages import Ended, Order, Saved
from sweeps.core.scoring.curve import Curve, Report
from sweeps.core.scoring.objective import Objective
from tests.support import Gang, is_gone, wait_until

from . import functions
from .functions import facts


def test_a_pruned_trial_ends_on_all_ranks_at_the_same_step_and_the_gang_stays_warm():
    with Gang(functions.descend, 3, ".") as gang:
        pruned = gang.run(orders=[Order.CONTINUE, Order.CONTINUE, Order.STOP])
        following = gang.run()
    assert pruned.ended == Ended(stopped=True)
    assert [facts(pruned.dir, rank)["step"] for rank in range(3)] == [4, 4, 4]
    assert (pruned.dir / "rank-2.log").read_text() == "rank 2 starts at step 1\n"
    assert (following.ended, following.placed.pids) == (Ended(), pruned.placed.pids)
    assert not facts(following.dir)["torch"]


def test_the_lowest_rank_that_gives_a_metric_counts():
    with Gang(functions.report_by_rank, 3, ".") as gang:
        (report,) = gang.run().of(Report)
    assert (report.metrics, report.step) == ({"rank": 0, "loss": 7}, 1)


def test_a_diverged_trial_stops_at_once():
    with Gang(functions.descend, 2, ".") as gang:
        diverged = gang.run({"fault": "nan"})
    assert diverged.ended.stopped
    assert facts(diverged.dir, 1)["step"] == 5


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("raise", ["rank 1 raised RuntimeError: broken on purpose", "in descend", "rank-1.log"]),
        ("kill", ["rank 1 was ended by signal 9"]),
        ("return", ["rank 0 reported step 5, rank 1 returned"]),
        ("hang", ["limits.silence"]),
    ],
)
def test_a_failed_gang_says_why_and_is_replaced(fault, expected):
    with Gang(functions.descend, 2, ".", silence=3 if fault == "hang" else 0) as gang:
        failed = gang.run({"fault": fault})
        assert all(part in failed.ended.error for part in expected), failed.ended.error
        assert failed.ended.fault is None  # a rank that was killed is not known to have lacked memory
        assert all(map(is_gone, failed.placed.pids))
        assert gang.run().ended == Ended()
    if fault == "hang":
        assert "in descend" in (failed.dir / "rank-1.log").read_text()


def test_a_paused_trial_saves_on_all_ranks_and_goes_on_from_there():
    with Gang(functions.descend, 2, ".") as gang:
        first = gang.run(orders=[Order.CONTINUE, Order.CONTINUE, Order.PAUSE])
        second = gang.run(curve=first.curve_at_checkpoint(4, Objective("loss", "min")), dir=first.dir)
    assert (first.of(Saved), second.of(Saved)) == ([Saved(4)], [])
    assert first.series("loss") + second.series("loss") == [1 / step for step in range(1, 21)]


@pytest.mark.parametrize("reuse", [False, True])
def test_random_state_and_environment_do_not_outlive_a_trial(reuse):
    with Gang(functions.leave_traces, 1, ".", reuse_ranks=reuse) as gang:
        fresh, other, warm = (gang.run(id=digit * 12).of(Report)[0].metrics for digit in "121")
    assert fresh == warm
    assert warm["left"] == 0
    assert fresh["python"] != other["python"]


def test_the_rank_that_raised_is_blamed_and_not_those_that_waited_for_it():
    with Gang(functions.all_reduce, 2, ".") as gang:
        raised, killed = gang.run({"fault": "raise"}), gang.run({"fault": "kill"})
    assert raised.ended.error.startswith("rank 1 raised RuntimeError: broken on purpose")
    assert killed.ended.error.startswith("rank 1 was ended by signal 9")


def test_what_a_rank_started_ends_with_it():
    with Gang(functions.start_child, 1, ".", reuse_ranks=True) as gang:
        child = int(gang.run().series("child")[0])
        assert not is_gone(child)
    assert wait_until(lambda: is_gone(child))


@pytest.mark.parametrize("function", [functions.all_reduce, functions.own_deepspeed_loop])
@pytest.mark.parametrize("reuse", [False, True])
def test_process_groups_work_as_under_torchrun_after_a_whole_trial_and_after_a_pruned_one(function, reuse):
    with Gang(function, 2, ".", reuse_ranks=reuse) as gang:
        fresh, pruned, *warm = [gang.run(), gang.run(orders=[Order.STOP]), gang.run(), gang.run()]
    assert (fresh.ended, pruned.ended) == (Ended(), Ended(stopped=True))
    assert function is not functions.all_reduce or fresh.series("loss") == [3.0] * 10
    for outcome in warm:
        assert (outcome.ended, outcome.placed.is_warm) == (Ended(), reuse)
        assert [report.metrics for report in outcome.of(Report)] == [r.metrics for r in fresh.of(Report)]


@pytest.mark.parametrize(("step", "evaluations"), [(4, [0.9, 0.1]), (3, [0.9])])
def test_an_interrupt_between_a_steps_loss_and_its_evaluation_waits_for_that(step, evaluations):
    def interrupt():
        wait_until(Path("trial-1/waiting").exists)
        gang.coordinator.order(Order.SUSPEND)
        Path("trial-1/go").touch()

    with Gang(functions.evaluate_apart, 1, ".") as gang, ThreadPoolExecutor() as pool:
        pool.submit(interrupt)
        outcome = gang.run({"waits_at": step})
    assert (outcome.events[-2:], outcome.series("loss")) == ([Saved(step), Ended(stopped=True)], evaluations)


def test_what_a_function_returns_becomes_its_last_report():
    def train(trial):
        if "reports" in trial.params:
            trial.report(trial.params["reports"], step=7)
        return trial.params["returns"] if trial.rank else trial.params.get("first")

    both = Objective("loss", "min", also=(Objective("ms", "min"),))
    with Gang(train, 2, ".") as gang:

        def reports(objective=None, **params):
            outcome = gang.run(params, curve=objective and Curve(objective))
            return [(report.step, report.metrics) for report in outcome.of(Report)]

        assert reports(returns=0.5) == reports(returns=9, first=np.float32(0.5)) == [(1, {"loss": 0.5})]
        assert reports(both, returns=(0.5, 3)) == [(1, {"loss": 0.5, "ms": 3})]
        named = reports(returns={"loss": 2, "ms": 3, "name": "a"}, reports={"loss": 1})
        assert named[1:] == [(7, {"loss": 2, "ms": 3})]
        assert reports(returns=0) == [(1, {"loss": 0})]
        assert reports(returns=0, reports={"los": 1}) == [(7, {"los": 1})]
        assert reports(returns=True) == reports(returns="0.5") == reports(returns=(1, 2)) == []


def test_optunas_way_to_get_a_value_gets_advice():
    with Gang(lambda trial: trial.suggest_float("lr", 0, 1), 1, ".") as gang:
        assert "'suggest_float': read `trial.params`" in gang.run().ended.error
