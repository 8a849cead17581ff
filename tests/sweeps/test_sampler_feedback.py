"""What an adaptive sampler learns from trials that fail or diverge."""

import math

import optuna
import pytest

from sweeps import Sweep
from sweeps.core.messages import Ended
from sweeps.core.scoring.objective import Objective
from sweeps.core.state import Status, TrialState
from sweeps.driver.queue.sampler_study import SamplerStudy
from tests.simulation import Simulation
from tests.support import LOSS

SPACE = {"x": {"uniform": [0, 1]}, "batch": [8, 16, 32, 64]}
BY_CHANCE = 30 / 4


def search(trials, seed=0, sampler="tpe", prune="none", **simulated):
    keys = {"sampler": sampler, "trials": trials, "seed": seed}
    sweep = Sweep(
        trainable=print, objective=LOSS, space=SPACE, params={"total": 10}, search=keys, prune=prune
    )
    return Simulation(sweep, f"s{seed}", save=None, **simulated)


def drawn(simulation):
    simulation.run()
    return list({one.id: one.params["batch"] for one in simulation.assignments}.values())


def failing(fault):
    def ended(assignment, step):
        return (
            Ended(error="no", fault=fault, is_retryable=False) if assignment.params["batch"] == 64 else None
        )

    return ended


@pytest.mark.parametrize(
    ("seed", "fault", "prune"), [(0, "memory", "none"), (1, "memory", "auto"), (2, None, "none")]
)
def test_tpe_avoids_settings_that_fail(seed, fault, prune):
    assert drawn(search(50, seed, prune=prune, fault=failing(fault)))[-30:].count(64) < BY_CHANCE


def test_it_still_knows_them_in_a_later_run():
    search(20, fault=failing("memory")).run()
    assert drawn(search(50, fault=failing("memory"))).count(64) < BY_CHANCE


def test_tpe_avoids_settings_that_lead_and_then_diverge():
    def loss(params, step):
        return params["x"] + 1 if params["batch"] < 64 else math.nan if step == 10 else params["x"]

    simulation = search(50, prune={"pruner": "threshold", "upper": 1.1}, loss=loss)
    assert drawn(simulation)[-30:].count(64) < BY_CHANCE


@pytest.mark.parametrize(("fault", "values"), [("memory", {math.inf}), ("node", set()), ("port", set())])
def test_another_sampler_is_told_the_worst_value_unless_the_machine_is_to_blame(fault, values):
    for _ in range(2):  # the second run reads the journal
        simulation = search(12, sampler=optuna.samplers.RandomSampler(0), fault=failing(fault))
        assert "failed" in {trial.state for trial in simulation.run().trials}
        told = simulation.sampler_study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
        assert {trial.value for trial in told if trial.params["batch"] == 64} == values


def test_a_requirement_that_was_not_measured_is_missed_on_the_scale_of_the_others():
    """A Gaussian process that is fitted to the misses could not tell the others apart beside a huge one."""
    objective = Objective("loss", "min", require=("ms < 20",))
    sampled = SamplerStudy(optuna.samplers.GPSampler(seed=0), objective, "s")
    for metrics in ({}, {"ms": 25}, {"ms": 22}, {"ms": 10}, {}, {"ms": 1e300}):
        sampled.tell(sampled.study.ask(), Status(TrialState.COMPLETED, score=1, metrics=metrics))
    told = [trial.constraints["ms < 20"] for trial in sampled.study.trials]
    assert told == [1, 0.25, 0.1, 0, 0.25, 0.25]
