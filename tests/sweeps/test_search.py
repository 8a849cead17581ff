"""Sampling and pruning, without Ray."""

import statistics
from types import SimpleNamespace

import optuna
import pytest

from sweeps import Sweep
from sweeps.core.hardware import Hardware
from sweeps.core.state import Pruned, Status, TrialState
from sweeps.driver.queue.sampler import TrialSampler
from sweeps.driver.run import policy_of
from tests.support import LOSS


def train(trial): ...


def search_of(**keys):
    sweep = Sweep(**{"trainable": train, "objective": LOSS, "space": {"x": range(8)}, **keys})
    plan = sweep._plan(Hardware(({"CPU": 1},)), None, to_run=True)
    policy, sampler = policy_of(plan, 100), TrialSampler(plan)
    return SimpleNamespace(policy=policy, sampler=sampler), plan.trials


def enter(search, trial, rungs):
    search.policy.enter(trial.id, search.sampler and search.sampler.enter(trial))
    search.policy.observe(trial.id, Status(rungs=rungs))


def is_pruned(search, trial, rungs):
    """For a trial that cannot pause."""
    return isinstance(search.policy.judge(trial.id, Status(rungs=rungs), False, (), True), Pruned)


def verdicts(values, rung=20, **keys):
    """For curves that have levelled off."""
    search, trials = search_of(**keys)
    for trial in trials:
        enter(search, trial, {})
    pairs = zip(trials, values, strict=False)
    return [is_pruned(search, trial, {rung - 10: value, rung: value}) for trial, value in pairs]


def test_trials_that_are_all_still_running_prune_one_another():
    assert verdicts([1, 2, 3, 0, 9, 1]) == [False, True, True, False, True, False]
    assert verdicts([1, 2, 3, 0], objective={"metric": "a", "mode": "max"}) == [False, False, False, True]


def test_ties_and_the_last_rung_go_on():
    assert not any(verdicts([1, 1, 1, 1]))
    assert not any(verdicts([1, 2, 3, 4], rung=90))
    assert not any(verdicts([1, 2, 3, 4], prune="none"))


@pytest.mark.parametrize(
    "prune", [{"pruner": "threshold", "upper": 2}, optuna.pruners.ThresholdPruner(upper=2)]
)
def test_optunas_pruners_work_by_name_and_as_objects(prune):
    assert verdicts([3, 1], prune=prune) == [True, False]


@pytest.mark.parametrize(
    "prune",
    [{"pruner": "median", "n_startup_trials": 2}, {"pruner": "successive_halving", "min_resource": 10}],
)
def test_stored_trials_set_the_bar_after_a_restart(prune):
    search, trials = search_of(prune=prune)
    for trial in trials[:4]:
        enter(search, trial, {10: 1.0, 20: 1.0})
        search.policy.end(trial.id, Status(TrialState.COMPLETED, 1.0))
    enter(search, trials[4], {})
    assert is_pruned(search, trials[4], {10: 5.0})


def sample_all(search, count, loss):
    taken = {}
    while len(taken) < count and (trial := search.sampler.sample(taken)):
        taken[trial.id] = trial.point
        enter(search, trial, {})
        search.sampler.learn(lambda _, trial=trial: Status(TrialState.COMPLETED, loss(trial.point)))
    return list(taken.values())


def test_tpe_closes_in_within_its_constraints():
    space = {"x": {"uniform": [-10, 10]}, "y": {"int": [1, 9], "when": "x < 0"}}
    search, _ = search_of(space=space, where=["x < 8"], search={"sampler": "tpe", "trials": 60})
    points = sample_all(search, 60, lambda point: (point["x"] - 3) ** 2)
    assert all(point["x"] < 8 and ("y" in point) == (point["x"] < 0) for point in points)
    distances = [abs(point["x"] - 3) for point in points]
    assert statistics.median(distances[-30:]) < 4.5 / 2  # random points would give 4.5


def test_tpe_runs_each_point_of_a_small_space_once():
    search, _ = search_of(search={"sampler": "tpe", "trials": 20})
    assert sorted(point["x"] for point in sample_all(search, 20, lambda point: point["x"])) == list(range(8))
