"""`resources.devices_per_rank`."""

import time
from collections import Counter

import pytest

from sweeps import Sweep
from sweeps.core.hardware import Hardware, Placement
from sweeps.own.search_spaces import Layout
from tests.simulation import Simulation
from tests.support import LOSS, refusal

from . import functions
from .functions import facts

TWO_GPUS = Hardware(({"CPU": 2, "GPU": 2},))


@pytest.mark.parametrize(("share", "gangs"), [(1, 2), (0.6, 2), (0.4, 4), (0.33, 6), (0.25, 8), (0.1, 20)])
def test_a_gang_of_one_shares_a_device_and_never_spans_two(share, gangs):
    placement = Placement(TWO_GPUS, "gpu", 1, share)
    gang = [placement.resources(placement.shape(Layout()))]
    assert (placement.gangs_that_fit(Layout()), placement.gangs_that_fit(Layout(data=2))) == (gangs, 1)
    assert (TWO_GPUS.holds([gang] * gangs), TWO_GPUS.holds([gang] * (gangs + 1))) == (True, False)


def test_more_than_one_device_is_refused_and_wider_gangs_get_a_note(monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 2}')
    keys = {"trainable": print, "objective": LOSS, "ranks": 2}
    assert "devices_per_rank" in refusal(Sweep(**keys, resources={"devices_per_rank": 2}).plan)
    (note,) = Sweep(**keys, resources={"devices_per_rank": 0.5}).plan()["notes"]
    assert "the others take whole devices" in note


@pytest.mark.parametrize(("share", "is_enough"), [(1, False), (0.25, True)])
def test_device_hours_count_the_share(monkeypatch, share, is_enough):
    keys = {"space": {"x": range(8)}, "prune": "none", "budget": {"device_hours": 60 / 3600}}
    sweep = Sweep(trainable=print, objective=LOSS, resources={"devices_per_rank": share}, **keys)
    simulation = Simulation(sweep, gangs=2, hardware=TWO_GPUS)
    monkeypatch.setattr(time, "monotonic", lambda: simulation.rounds)
    assert all(trial.is_finished for trial in simulation.run(in_step=True).trials) == is_enough


@pytest.mark.heavy
def test_four_trials_run_at_once_on_two_gpus(monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 2}')
    keys = {"space": {"x": range(4)}, "params": {"together": 4}, "resources": {"devices_per_rank": 0.5}}
    results = Sweep(trainable=functions.meet, objective=LOSS, **keys).run()
    assert Counter(facts(one.dir)["env"]["CUDA_VISIBLE_DEVICES"] for one in results.trials) == {
        "0": 2,
        "1": 2,
    }
