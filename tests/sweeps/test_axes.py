"""The ways to write an axis: our own, Optuna's and W&B's."""

import statistics

import pytest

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
    ],
)
def test_an_axis_that_cannot_be_drawn_is_refused_with_the_fix(axis, message):
    assert message in refusal(drawn, axis)


def test_a_log_scale_has_no_grid_and_a_parameter_may_still_be_called_log():
    sweep = Sweep(trainable=print, objective=LOSS, space={"x": {"int": [1, 9], "log": True}})
    assert "space.x is on a log scale, so it has no grid" in refusal(sweep.plan)
    text = "trainable: json:dumps\nobjective: {metric: loss, mode: min}"
    assert [one["params"] for one in plan(text, "space.wandb.log=[1]")["trials"]] == [{"wandb": {"log": 1}}]
