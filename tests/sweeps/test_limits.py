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
