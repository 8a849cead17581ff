"""No trial is pruned in its warm-up, or while it predicts one class."""

import pytest

from sweeps import Sweep
from sweeps.core.scoring.curve import Curve, Report
from sweeps.core.scoring.objective import Objective
from sweeps.core.scoring.protection import Protection, RateSettings
from tests.simulation import Simulation
from tests.support import LOSS, write

LEVELS = ["auto", "cautious", "moderate", "aggressive"]


def train(trial): ...


def protected(metrics=lambda step: {}, **settings):
    curve = Curve(Objective("loss", "min"), Protection(RateSettings.named_in(settings)))
    for step in range(10, 201, 10):
        curve.add(Report(step, 200, {"loss": 1 / step} | metrics(step)))
    return curve.protected


@pytest.mark.parametrize(
    ("settings", "rungs"),
    [
        ({}, []),
        ({"warmup_steps": 40}, [5, 10, 20]),
        ({"warmup_steps": 0.1}, [5, 10]),
        ({"optim.num_warmup_steps": 39}, [5, 10]),
        ({"lr-warmup-fraction": "0.3"}, [5, 10, 20, 30]),
        ({"warmup_ratio": 0.06, "warmup_steps": None}, [5]),
        ({"warmup_epochs": 1, "max_epochs": 5}, [5, 10, 20]),
        ({"warmup_epochs": 1}, []),
        ({"warmup_steps": 500}, []),
        ({"warmup": True, "warmup_min_lr": 0.5, "warmup_steps": "auto"}, []),
    ],
)
def test_a_warm_up_is_known_from_the_settings(settings, rungs):
    assert protected(**settings) == rungs


@pytest.mark.parametrize(
    ("rate", "rungs"),
    [
        (lambda step: min(step, 60), [10, 20, 30]),
        (lambda step: min(step / 60, (200 - step) / 140), [10, 20, 30]),
        (lambda step: 0 if step < 30 else min(step, 60), [20, 30]),
        (lambda step: 200 - step, []),
        (lambda step: 100 - step % 100, []),
    ],
)
def test_or_from_a_reported_rate_that_rises_from_the_start(rate, rungs):
    assert protected(lambda step: {"learning_rate": rate(step)}) == rungs


@pytest.mark.parametrize(
    ("metrics", "rungs"),
    [
        (lambda step: {"predicted_classes": 1 + (step > 120), "f1": 0.8}, [5, 10, 20, 30, 40, 50, 60]),
        (lambda step: {"eval_matthews_correlation": max(0, step - 40)}, [5, 10, 20]),
        (lambda step: {"eval_accuracy": 0.31 if step == 10 else max(0.69, step / 100)}, [20, 30]),
        (lambda step: {"accuracy": 0.69}, [10, 20, 30, 40, 50]),
        (lambda step: {"accuracy": step / 200, "f1": 0.1}, []),
    ],
)
def test_one_class_is_known_from_the_metrics(metrics, rungs):
    assert protected(metrics) == rungs


@pytest.mark.parametrize("words", ["--warmup_ratio 0.25", "--warmup-ratio=${w}", "+optim.warmup_ratio=0.25"])
def test_a_commands_flags_count_as_settings(words):
    write("train.py", "")
    sweep = Sweep(
        command=f"train.py --learning_rate ${{x}} {words} ${{w}}",
        space={"x": [0.1]},
        params={"w": 0.25},
        objective=LOSS,
    )
    plan = Simulation(sweep).plan
    assert plan.prepare(plan.example, None).rate == RateSettings(0.1, 0.25)


@pytest.mark.parametrize("save", [(10, 0), None])
@pytest.mark.parametrize("prune", LEVELS)
@pytest.mark.parametrize(("params", "metrics"), [({"warmup_steps": 12}, {}), ({}, {"predicted_classes": 1})])
def test_a_trial_that_only_looks_bad_for_that_reason_wins(prune, save, params, metrics):
    def loss(own, step):
        return {"loss": 50 - step / 100, **metrics} if own["x"] == 0 and step <= 12 else {"loss": own["x"]}

    sweep = Sweep(trainable=train, space={"x": range(12)}, params=params, objective=LOSS, prune=prune)
    assert Simulation(sweep, loss=loss, save=save).run().best.params["x"] == 0
