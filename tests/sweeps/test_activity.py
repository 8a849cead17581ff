"""What a sweep says that its trials wait for."""

import pytest

from sweeps import Sweep
from sweeps.driver.controller import Controller


def train(trial):
    trial.report({"loss": 1})


@pytest.mark.usefixtures("ray_cluster")
def test_a_gang_that_is_starting_has_its_cpus_and_is_not_said_to_lack_them(monkeypatch):
    calls, start = [], Controller.start
    monkeypatch.setattr(Controller, "tick", lambda _, held: calls.append("held" if held else "waiting"))
    monkeypatch.setattr(Controller, "start", lambda *given: calls.append("start") or start(*given))
    sweep = Sweep(trainable=train, space={"x": [1]}, objective={"metric": "loss", "mode": "min"})
    assert sweep.run("out").best.score == 1
    assert calls[calls.index("start") - 1] == "held"
