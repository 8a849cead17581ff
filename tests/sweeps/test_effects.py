"""Which axes are said to matter, and the advice to extend one."""

import dataclasses
import itertools
import math
import random

import pytest

from sweeps import Sweep
from sweeps.results.edges import edges
from sweeps.results.effects import Effect, effects
from tests.simulation import Simulation
from tests.support import LOSS, write


def swept(space, loss, **keys):
    sweep = Sweep(
        objective=LOSS, space=space, **{"trainable": print, "prune": "none", "params": {"total": 2}} | keys
    )
    return Simulation(sweep, loss=lambda params, step: loss(params), save=None).run()


def advice(results):
    return [
        edge.option.removeprefix("--set 'space.").rstrip("'") for edge in edges(results, effects(results))
    ]


@pytest.mark.parametrize(
    ("axis", "sign", "extended"),
    [
        ([16, 32, 64, 128], -1, "[16, 32, 64, 128, 256]"),
        ([1024, 2048, 4096], -1, "[1024, 2048, 4096, 8192]"),
        ([256, 512], 1, "[128, 256, 512]"),
        ([512, 768, 1024], -1, "[512, 768, 1024, 1280]"),
        ([16, 48, 128], -1, "[16, 48, 128, 336]"),
        ([3, 5, 8], -1, "[3, 5, 8, 13]"),
        ([2, 3, 4], 1, "[1, 2, 3, 4]"),
        ([1, 2, 3], 1, None),
        ([0.125, 0.25], 1, "[0.0625, 0.125, 0.25]"),
        ([1e-5, 3e-5], -1, "[1e-5, 3e-5, 9e-5]"),
        ([1e-5, 2e-5, 3e-5], -1, "[1e-5, 2e-5, 3e-5, 4e-5]"),
        ([1e-5, 2e-5, 3e-5], 1, "[5e-6, 1e-5, 2e-5, 3e-5]"),
        ([3e-5, 5e-5], -1, "[3e-5, 5e-5, 8.3e-5]"),
        ({"int": [1, 3]}, -1, "{int: [1, 5]}"),
    ],
)
def test_the_next_value_is_one_that_a_person_would_write(axis, sign, extended):
    assert advice(swept({"x": axis}, lambda p: sign * p["x"])) == [f"x={extended}"] * bool(extended)


@pytest.mark.parametrize("weight", [0, 1e-7])
def test_no_advice_for_an_axis_that_changes_next_to_nothing(weight):
    space = {"decay": [1, 2], "batch": [16, 32, 64, 128]}
    results = swept(space, lambda p: 16 / p["batch"] + weight * p["decay"])
    assert advice(results) == ["batch=[16, 32, 64, 128, 256]"]


@pytest.mark.parametrize(
    ("axis", "added", "best", "extended"),
    [
        ([16, 32, 64], 128, 64, []),
        ([16, 32, 64], 128, 500, ["x=[16, 32, 64, 128, 256]"]),
        ({"loguniform": [1, 10]}, 0, 0, []),
    ],
)
def test_a_trial_that_was_added_beyond_the_axis_counts_as_its_end(axis, added, best, extended):
    def run():
        search = {} if isinstance(axis, list) else {"sampler": "random", "trials": 3}
        return swept({"x": axis}, lambda p: abs(p["x"] - best), search=search, trainable="train.py:train")

    write("train.py", "def train(trial): pass")
    Sweep().add({"x": added}, run().dir)
    assert advice(run()) == extended


def test_no_advice_for_a_winner_inside_its_axis():
    assert advice(swept({"x": [8, 16, 32]}, lambda p: abs(p["x"] - 16))) == []


def test_a_pruned_search_finds_the_axes_that_matter():
    def loss(params):
        return (
            abs(math.log10(params["lr"]) + 3.5)
            + 16 / params["batch"]
            + random.Random(str(params)).gauss(0, 0.02)
        )

    space = {"dropout": {"uniform": [0, 0.5]}, "lr": {"loguniform": [1e-5, 1e-2]}, "batch": [16, 32, 64, 128]}
    results = swept(space, loss, search={"sampler": "tpe", "trials": 60}, prune="auto", params={"total": 10})
    found = effects(results)
    assert (next(iter(found)), found["lr"], found["dropout"]) == ("lr", Effect.LARGE, Effect.UNCLEAR)
    assert found["batch"] in (Effect.LARGE, Effect.SMALL)


def test_too_few_trials_are_not_tested():
    results = swept({"a": [1, 2], "b": [1, 2]}, lambda p: 2 * p["a"] + p["b"])
    assert effects(results) == {"a": Effect.UNTESTED, "b": Effect.UNTESTED}


def test_pure_noise_is_rarely_called_an_effect_and_a_real_one_mostly_is():
    results = swept({"a": [1, 2, 3], "b": [1, 2], "c": [1, 2, 3]}, lambda p: 0)
    noise, claims = random.Random(0).gauss, {0: [], 2: []}
    for weight, _ in itertools.product(claims, range(300)):
        trials = [
            dataclasses.replace(one, score=weight * one.point["a"] + noise(0, 1)) for one in results.trials
        ]
        found = effects(dataclasses.replace(results, trials=trials))
        claims[weight].append({name for name in found if found[name] is not Effect.UNCLEAR})
    assert sum(map(bool, claims[0])) < 0.08 * 300
    assert sum("a" in one for one in claims[2]) > 0.95 * 300
