"""A simulated sweep of eight settings on five folds, and ways to read what it did."""

import random

from sweeps import Sweep
from sweeps.own.dashboards import print_ranking
from tests.simulation import Simulation
from tests.support import LOSS


def noisy(params, step=None):
    """Settings are ten times the noise apart, and a fold shifts them all by far more than that."""
    repeat = params.get("seed", 0), params.get("fold", 0)
    return (
        params["x"]
        + 30 * random.Random(str(repeat)).random()
        + random.Random(str((params["x"], repeat))).gauss(0, 0.1)
    )


def simulate(loss=noisy, total=1, folder="sim", gangs=1, save=(10, 0), **keys):
    keys = {"trainable": print, "objective": LOSS, "space": {"x": range(8), "fold": range(5)}, **keys}
    return Simulation(Sweep(params={"total": total}, **keys), folder, gangs, loss, save=save)


def ran(simulation):
    return [
        (one.params["x"], one.params.get("fold", one.params.get("seed"))) for one in simulation.assignments
    ]


def completed(results):
    """By setting, the number of its trials that have."""
    return {one["point"]["x"]: len(one["scores"]) for one in results.settings}


def printed(capsys, results):
    print_ranking(results)
    return capsys.readouterr().out
