"""`sweep add`, on simulated gangs."""

from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.core.hardware import Hardware
from tests.simulation import Simulation
from tests.support import LOSS, refusal, sweep, write

SPACE = {"x": {"int": [0, 11]}, "opt": ["sgd"], "beta": {"choice": [0.5], "when": "opt == 'sgd'"}}
TPE = {"sampler": "tpe", "trials": 6}
SMALL = "params: {data: generated, model: {layers: 1, hidden: 16, heads: 2}}\nspace: {lr: [1e-3]}"


def simulate(loss=None, gangs=1, **keys):
    keys = {"trainable": print, "objective": LOSS, "space": SPACE, "params": {"wd": 0, "on": True}, **keys}
    return Simulation(Sweep(**keys), gangs=gangs, loss=loss)


def add(copy_of=None, **values):
    return Sweep().add(values, "sim", copy_of=copy_of)


def trained(simulation):
    return [one.params["x"] for one in simulation.assignments]


@pytest.mark.parametrize("search", [{}, TPE, {"sampler": "random", "trials": 6}, {"target": 99}])
def test_an_added_trial_is_listed_at_once_runs_to_its_end_and_stays(search):
    count = len(simulate(search=search).run().trials)
    added = add(x=50.0)
    assert (added.state, added.point) == ("pending", {"x": 50, "opt": "sgd", "beta": 0.5})
    assert len(Results.load("sim").trials) == count + 1
    simulate(search=search).run(turns=5)
    for steps in (20, 0):
        again = simulate(search=search)
        results = again.run()
        (own,) = [one for one in results.trials if one.is_added]
        assert (own.id, own.score, again.steps, len(results.trials)) == (added.id, 50.05, steps, count + 1)


@pytest.mark.parametrize("search", [{}, TPE])
@pytest.mark.parametrize("at", [1, 30, 50])
def test_a_running_sweep_takes_it_next(search, at):
    def loss(params, step):
        if simulation.steps == at:
            add(x=-1), add(x=40), begun.append(len(simulation.assignments))
        return params["x"] + 1 / step

    begun, simulation = [], simulate(loss, search=search)
    results = simulation.run()
    assert trained(simulation)[begun[0] :][:2] == [-1, 40]
    assert (results.best.params["x"], len(results.trials)) == (-1, 8 if search else 14)
    assert [one.state for one in results.trials if one.is_added] == ["completed"] * 2


@pytest.mark.parametrize("at", ["pending", "running", "paused", "pruned", None])
def test_a_trial_that_the_sweep_has_is_run_to_its_end_whatever_state_it_is_in(at):
    def loss(params, step):
        if any((one.params["x"], one.state) == (8, at) for one in Results.load("sim").trials):
            add(x=8)
        return params["x"] + 9 / step

    results = simulate(loss, gangs=2).run()
    if at is None:
        assert add(x=8).state == "pruned"
        results = simulate().run()
    assert [(one.params["x"], one.state) for one in results.trials if one.is_added] == [(8, "completed")]
    assert len(results.trials) == 12


def test_one_that_the_sampler_had_drawn_still_counts_and_one_that_it_had_not_does_not():
    drawn = {one.params["x"] for one in simulate(search=TPE).run().trials}
    add(x=max(drawn)), add(x=min({*range(12)} - drawn))
    assert [len(simulate(search=TPE).run().trials) for _ in range(2)] == [7, 7]


def test_a_copy_changes_one_value_and_follows_later_edits_of_the_parameters():
    simulate().run()
    assert add("best", wd=0.1).point == {"x": 0, "opt": "sgd", "beta": 0.5, "wd": 0.1}
    assert add(Results.load("sim").trials[1].id[:6], opt="adam").point == {"x": 1, "opt": "adam"}
    results = simulate(params={"wd": 0, "on": False}, space={"x": [7]}).run()
    assert [(one.params["x"], one.params["on"]) for one in results.trials] == [
        (0, False),
        (1, False),
        (7, False),
    ]


def test_it_keeps_its_result_when_a_parameter_becomes_an_axis():
    simulate().run(turns=0)
    added = add(x=-1)
    simulate().run()
    edited = simulate(params={"on": True}, space={"x": [5], "wd": [1, 2]})
    assert (edited.run().best.id, set(trained(edited))) == (added.id, {5})


def test_a_completed_trial_that_an_edit_removed_comes_back_without_being_trained():
    def loss(params, step):
        if step == 1:
            add(x=0)
        return params["x"]

    simulate(space={"x": [0]}).run()
    narrowed = simulate(loss, space={"x": [5]})
    assert (narrowed.run().best.params["x"], trained(narrowed)) == (0, [5])


def test_a_space_that_is_a_function_takes_added_trials():
    keys = {"space": lambda trial: {"x": trial.suggest_float("u", 0, 1), "y": 1}, "search": TPE}
    simulate(**keys).run()
    assert "the trial has no value for y" in refusal(add, x=-1)
    add("best", x=-1)
    results = simulate(**keys).run()
    assert (results.best.point, len(results.trials)) == ({"x": -1, "y": 1}, 7)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"x": 1, "wdd": 1}, "`wdd` is neither an axis nor a parameter of this sweep.\nDid you mean `wd`?"),
        ({"x": "1O"}, "x is a number in this sweep, but is given `1O`"),
        ({"x": 1.5}, "x is a whole number"),
        ({"x": 1, "on": "no"}, "Write true or false"),
        ({"wd": 1}, "the trial has no value for x.\nGive each a value, or copy a trial"),
        ({"x": 200}, "breaks `x < 99`"),
        ({"x": 1, "opt": "https://a:secret-word@host/"}, "the value of opt has a secret"),
        ({"x": 1, "parallel.tensor": 0}, "but it should be greater than or equal to 1"),
        ({"x": float("nan")}, "cannot be stored as JSON"),
        ({}, "the trial is given no values"),
    ],
)
def test_a_bad_trial_is_refused_and_not_stored(values, message):
    simulate(where="x < 99").run(turns=1)
    assert message in refusal(add, **values)
    assert not Path("sim/added").exists()


def test_one_that_cannot_run_is_left_out_with_a_note_and_the_sweep_goes_on():
    keys = {"trainable": print, "objective": LOSS, "space": {"x": [1]}}
    Simulation(Sweep(**keys)).run()
    Sweep().add({"x": 0, "parallel.tensor": 2}, "sim")
    write(f"sim/added/{'0' * 12}.json", "{")
    results = Simulation(Sweep(**keys), hardware=Hardware(({"CPU": 1, "GPU": 1},))).run()
    assert "An added trial is left out, since it is damaged. To drop it, delete" in results.notes[0]
    assert "parallel.tensor=2 is left out, since a trial needs 2 GPUs" in results.notes[1]
    assert len(results.trials) == 1


def test_the_command_checks_a_built_in_task_and_says_what_happens_next():
    file = write("s.yaml", "trainable: pair_classification\nobjective: {metric: auc, mode: max}\n" + SMALL)
    Simulation(Sweep.from_file(file), loss=lambda params, step: {"auc": params["lr"]}).run()
    assert "Did you mean `dropout`?" in sweep("add", "sim", "lr=1", "dropuot=0").stderr
    assert "`lr` is not a key with a value" in sweep("add", "sim", "lr").stderr
    assert sweep("add", "sim", "lr=1e-3").stdout.startswith("The sweep has run it already")
    done = sweep("add", "sim", "--from", "best", "dropout=0.3")
    assert done.stdout.endswith(": lr=0.001 dropout=0.3. Run the sweep again to train it.\n")
