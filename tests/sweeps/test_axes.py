"""The ways to write an axis: our own, Optuna's and W&B's."""

import statistics

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from sweeps import Sweep
from tests.support import LOSS, plan, refusal


def drawn(axis, trials=200):
    search = {"sampler": "random", "trials": trials}
    planned = Sweep(trainable=print, objective=LOSS, space={"x": axis}, search=search).plan()
    return [trial["point"]["x"] for trial in planned["trials"]]


def test_whole_numbers_on_a_log_scale_favour_the_small_ones():
    values = drawn({"int": [1, 100_000], "log": True})
    assert {type(value) for value in values} == {int}
    assert 100 < statistics.median(values) < 3000


@pytest.mark.parametrize(
    ("axis", "message"),
    [
        ({"int": [0, 9], "log": True}, "starts at 1 or more"),
        ({"int": [1, 9], "log": True, "step": 2}, "has no `step`"),
        ({"int": [1, 9], "log": "yes"}, "Write `log: true`"),
        ({"uniform": [1, 9], "log": True}, "{loguniform: [a, b]}"),
        ({"min": 1e-5, "max": 1e-3, "distribution": "log_uniform"}, "Write {loguniform: [1e-05, 0.001]}."),
        ({"min": 1, "max": 2, "distribution": "flat"}, "the unknown distribution `flat`"),
        ({"min": 1}, "a number under `max`"),
        ({"low": 1, "high": 2, "log": True}, "{loguniform: [a, b]}"),
        ({"grid_search": [1, 2]}, "Give the list alone"),
        (FloatDistribution(0, 1, step=1e-9), "Leave `step` out"),
    ],
)
def test_an_axis_that_cannot_be_drawn_is_refused_with_the_fix(axis, message):
    assert message in refusal(drawn, axis)


def test_a_log_scale_has_no_grid_and_a_parameter_may_still_be_called_log():
    sweep = Sweep(trainable=print, objective=LOSS, space={"x": {"int": [1, 9], "log": True}})
    assert "space.x is on a log scale, so it has no grid" in refusal(sweep.plan)
    text = "trainable: json:dumps\nobjective: {metric: loss, mode: min}"
    assert [one["params"] for one in plan(text, "space.wandb.log=[1]")["trials"]] == [{"wandb": {"log": 1}}]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (FloatDistribution(1e-5, 1e-3, log=True), {"loguniform": [1e-5, 1e-3]}),
        (FloatDistribution(0, 1), {"uniform": [0, 1]}),
        (FloatDistribution(0.1, 0.3, step=0.1), [0.1, 0.2, 0.3]),
        (FloatDistribution(0, 2, step=1), [0, 1, 2]),
        (IntDistribution(2, 8, step=2), {"int": [2, 8], "step": 2}),
        (IntDistribution(1, 999, log=True), {"int": [1, 999], "log": True}),
        (CategoricalDistribution(["a", None]), ["a", None]),
        ({"min": 1e-5, "max": 1e-3, "distribution": "log_uniform_values"}, {"loguniform": [1e-5, 1e-3]}),
        ({"min": 0, "max": 0.5}, {"uniform": [0, 0.5]}),
        ({"min": 1, "max": 9}, {"int": [1, 9]}),
        ({"values": [1, 2], "when": "true"}, [1, 2]),
        ({"value": 3}, [3]),
    ],
)
def test_another_tools_notation_draws_the_same_points(theirs, ours):
    assert drawn(theirs, 2) == drawn(ours, 2)


def test_whole_ends_give_whole_numbers_with_a_note_and_a_profile_may_replace_the_axis():
    text = """
        trainable: json:dumps
        objective: {metric: loss, mode: min}
        space: {x: {int: [5, 6]}}
        profiles: {theirs: {space: {x: {min: 0, max: 1}}}}
    """
    planned = plan(text, profile="theirs")
    assert [trial["point"]["x"] for trial in planned["trials"]] == [0, 1]
    assert "for fractions write {uniform: [0, 1]}" in planned["notes"][0]
    assert plan(text)["notes"] == []


def test_ray_tunes_domains_get_advice():
    from ray import tune

    assert "one of Ray Tune's domains.\nWrite {uniform" in refusal(drawn, tune.loguniform(1e-4, 1e-1))
