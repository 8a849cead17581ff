"""`storage.study` through edits of the space, on the same Optuna storage class that PostgreSQL gets."""

import optuna
import pytest

from sweeps import Sweep
from tests.simulation import Simulation
from tests.support import LOSS

URL = "sqlite:///study.db"


def run(axis):
    search = {"search": {"sampler": "random", "trials": 3}} if isinstance(axis, dict) else {}
    keys = {"space": {"x": axis}, "prune": "none", "storage": {"study": URL}, **search}
    made = Simulation(Sweep(trainable=print, objective=LOSS, **keys), loss=lambda params, step: 1 / step)
    results = made.run_mirrored(place=1)
    assert [note for note in made.watcher.notes if "behind" in note] == []
    return {trial.point["x"] for trial in results.trials}


def study():
    return optuna.load_study(study_name=None, storage=URL)


@pytest.mark.parametrize(
    "edits",
    [
        ([1, 2], [1, 2, 3], [3, 1], [4]),
        (["a", None], ["a", 0.5], {"uniform": [0.0, 1.0]}),
        (
            [0.5, 7],
            {"loguniform": [0.1, 1.0]},
            {"uniform": [-1.0, 1.0]},
            [20, 30],
            {"int": [50, 90]},
            ["auto"],
        ),
        ({"int": [1, 90]}, {"loguniform": [0.1, 1.0]}),
    ],
    ids=str,
)
def test_it_has_every_trial_however_an_axis_is_edited(edits):
    values = set()
    for axis in edits:
        values |= run(axis)
        trials = study().trials
        assert ({trial.params["x"] for trial in trials}, len(trials)) == (values, len(values))
        assert {trial.value for trial in trials} == {0.05}


def test_a_new_choice_keeps_the_trials_numbers_and_what_the_user_noted_on_the_study():
    run([1, 2])
    study().set_user_attr("note", "mine")
    run([1, 2, 3])
    assert (study().user_attrs["note"], [trial.params["x"] for trial in study().trials]) == (
        "mine",
        [1, 2, 3],
    )
