"""What keeps a sweep from running all that it could, on simulated gangs."""

import pytest

from sweeps import Sweep
from tests.simulation import Simulation
from tests.support import LOSS


def simulate(gangs=1, loss=None, **keys):
    keys = {"trainable": print, "objective": LOSS, "space": {"x": range(8)}, **keys}
    return Simulation(Sweep(**keys), gangs=gangs, loss=loss)


@pytest.mark.parametrize(("limit", "most"), [(None, 4), (2, 2), (9, 4)])
def test_no_more_trials_run_at_once_than_the_limit(limit, most):
    def loss(params, step):
        running.append(sum(states[-1] == "running" for states in simulation.watcher.states.values()))
        return params["x"]

    running, simulation = [], simulate(4, loss, limits={"concurrent": limit})
    assert (simulation.run().best.params, max(running)) == ({"x": 0}, most)


def test_a_run_says_how_many_points_were_excluded():
    simulation, told = simulate(where=["x < 5", "x != 1"]), "4 points excluded: breaks `x < 5` (3); "
    assert simulation.run().notes == [f"{told}breaks `x != 1` (1)."] == simulation.watcher.notes[:1]


def test_a_space_that_is_used_up_ends_the_search_with_a_message_that_stays():
    keys = {"search": {"sampler": "tpe", "trials": 20}, "prune": "none"}
    for trained in (8, 0):
        simulation = simulate(**keys)
        results = simulation.run()
        assert (len(simulation.assignments), len(results.trials), results.to_sample) == (trained, 8, 0)
        assert results.notes == ["The space has no more points to try; 12 trials left out."]
    assert simulation.rounds == 0


@pytest.mark.parametrize("sampler", ["random", "tpe"])
def test_a_point_that_chance_misses_is_still_found(sampler, monkeypatch):
    monkeypatch.setattr("sweeps.driver.sampler.MAX_MISSES", 1)
    space = {"x": {"int": [1, 5000]}} if sampler == "random" else {"x": {"int": [1, 200]}}
    results = simulate(space=space, where=["x < 4"], search={"sampler": sampler, "trials": 3}).run()
    assert sorted(trial.params["x"] for trial in results.trials) == [1, 2, 3]
