"""The ranking as a table to paste, and the advice that the report gives."""

import math
import random

import pytest

from sweeps import Sweep
from sweeps.results.edges import edges
from sweeps.results.effects import Effect, effects
from tests.simulation import Simulation
from tests.support import LOSS, sweep


def run(loss, **keys):
    keys = {"trainable": print, "objective": LOSS, "prune": "none", "params": {"total": 1}} | keys
    return Simulation(Sweep(**keys), loss=lambda params, step: loss(params)).run()


def test_repeats_are_written_up_as_means_with_intervals():
    results = run(lambda one: one["x"] + one["seed"] / 10, space={"x": [1, 2], "seed": [0, 1, 2]})
    assert sweep("results", "sim", "--markdown").stdout.splitlines() == [
        r"| \# | x | mean loss | 95% interval | seeds | state |",
        "| --- | --- | --- | --- | --- | --- |",
        "| 1 | 1 | **1.1000** | 0.8516 to 1.3484 | 3 of 3 | completed |",
        "| 2 | 2 | 2.1000 | 1.8516 to 2.3484 | 3 of 3 | completed |",
    ]
    assert sweep("results", "sim", "--latex").stdout == results.to_latex() + "\n"
    assert r"1 & 1 & \textbf{1.1000} & 0.8516 to 1.3484 & 3 of 3 & completed \\" in results.to_latex()
    assert "both given" in sweep("results", "sim", "--latex", "--csv").stderr


def test_a_users_text_stays_text():
    results = run(lambda one: 1, space={"a_b": ["<i>|*x*\n$\\input{y}% _z_ &"]})
    assert r"| a_b |" in results.to_markdown()
    assert r"| \<i\>\|\*x\* \$\\input{y}% \_z\_ \& |" in results.to_markdown()
    expected = r"\textless{}i\textgreater{}\textbar{}{*}x{*} \$\textbackslash{}input\{y\}\% \_z\_ \&"
    assert f"1 & {expected} & " in results.to_latex()
    assert "<td>&lt;i&gt;|*x*" in results._repr_html_()


def test_an_axis_that_exists_only_under_a_condition_does_not_hide_the_one_that_decides():
    def loss(one):
        return (
            0.5 * (one["optimizer"] == "sgd")
            + 0.03 * abs(math.log10(one["lr"]) + 4)
            + random.Random(str(one)).gauss(0, 0.005)
        )

    space = {"optimizer": ["adam", "sgd"], "lr": {"loguniform": [1e-5, 1e-3]}}
    space["momentum"] = {"choice": [0.9, 0.99], "when": "optimizer == 'sgd'"}
    found = effects(run(loss, space=space, search={"sampler": "random", "trials": 60}))
    assert (next(iter(found.items())), found["momentum"]) == (("optimizer", Effect.LARGE), Effect.UNCLEAR)


@pytest.mark.parametrize(("limit", "advised"), [(20, []), (30, []), (200, ["highest"])])
def test_no_advice_leads_past_a_requirement_or_away_from_what_only_that_forbids(limit, advised):
    space, objective = {"width": [64, 256], "seed": [1, 2, 3]}, LOSS | {"require": [f"ms < {limit}"]}
    results = run(
        lambda one: {"loss": 1 / one["width"], "ms": one["width"] / 10}, space=space, objective=objective
    )
    assert [edge.side for edge in edges(results, effects(results))] == advised
