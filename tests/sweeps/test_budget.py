"""Budgets, on simulated gangs that step together, each step taking about a second."""

import time

import pytest

from sweeps import Sweep
from tests.simulation import Simulation
from tests.support import LOSS


def run(monkeypatch, folder, gangs, prune, pace=1, **budget):
    sweep = Sweep(trainable=print, objective=LOSS, space={"x": range(32)}, prune=prune, budget=budget)
    simulation = Simulation(sweep, folder, gangs, loss=lambda p, step: abs(p["x"] - 16.1) + 1 / step)
    with monkeypatch.context() as patch:
        simulation.plan.made_at = 0
        patch.setattr(time, "monotonic", lambda: pace * simulation.rounds)
        patch.setattr(time, "time", lambda: pace * simulation.rounds)
        return simulation, simulation.run(in_step=True)


@pytest.mark.parametrize("gangs", [1, 2, 8, 32])
@pytest.mark.parametrize("prune", ["moderate", "auto"])
def test_a_budget_that_is_large_enough_changes_nothing(gangs, prune, monkeypatch):
    free, expected = run(monkeypatch, "free", gangs, prune)
    hours = sum(trial.seconds for trial in expected.trials) / 3600
    for name, budget in {"device_hours": 1.15 * hours, "time": 1.15 * free.rounds + 22}.items():
        _, results = run(monkeypatch, name, gangs, prune, **{name: budget})
        assert (results.best.params, results.best.score) == ({"x": 16}, pytest.approx(0.15))
        assert all(trial.is_finished for trial in results.trials)
        completed = (
            {one.id for one in each.trials if one.state == "completed"} for each in (results, expected)
        )
        assert next(completed) == next(completed)


@pytest.mark.parametrize("gangs", [1, 2, 8])
@pytest.mark.parametrize("pace", [0.97, 0.99, 0.999, 1, 1.01])
def test_too_few_device_hours_still_complete_the_likely_winner_and_are_kept_to(gangs, pace, monkeypatch):
    _, results = run(monkeypatch, "tight", gangs, "moderate", pace, device_hours=90 / 3600)
    assert results.best.params == {"x": 16}
    assert sum(trial.seconds for trial in results.trials) <= 90


@pytest.mark.parametrize("gangs", [1, 2, 8])
def test_a_budget_too_small_to_look_at_all_trials_completes_the_best_that_it_saw(gangs, monkeypatch):
    _, results = run(monkeypatch, "tight", gangs, "auto", device_hours=90 / 3600)
    seen = [trial.params["x"] for trial in results.trials if trial.progress >= 0.2]
    assert (results.best.params["x"], len(seen) < 32) == (min(seen, key=lambda x: abs(x - 16.1)), True)
    assert sum(trial.seconds for trial in results.trials) <= 90
