"""What keeps a sweep from running all that it could, on simulated gangs."""

import optuna
import pytest

from sweeps import Sweep
from tests.simulation import Simulation
from tests.support import LOSS, mlflow_runs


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
    monkeypatch.setattr("sweeps.driver.queue.sampler.MAX_MISSES", 1)
    space = {"x": {"int": [1, 5000]}} if sampler == "random" else {"x": {"int": [1, 200]}}
    results = simulate(space=space, where=["x < 4"], search={"sampler": sampler, "trials": 3}).run()
    assert sorted(trial.params["x"] for trial in results.trials) == [1, 2, 3]


def by_table(*scores):
    return lambda params, step: scores[params["x"]]


def test_a_search_ends_at_its_target_also_after_a_kill_and_goes_on_to_a_better_one():
    keys = {"loss": by_table(9, 7, 5, 6, 3, 8, 1, 2), "prune": "none"}
    simulate(search={"target": 5}, **keys).run(turns=30)
    for trained in (2, 0):
        simulation = simulate(search={"target": 5}, **keys)
        results = simulation.run_mirrored()
        assert (results.best.score, len(simulation.assignments)) == (5, trained)
        assert results.notes == [
            "The search has ended, since loss has reached 5. To go on, change search.target."
        ]
    assert mlflow_runs(results)[1].info.status == "FINISHED"
    further = simulate(search={"target": 0}, **keys).run()
    assert (further.best.score, further.notes) == (1, [])


def test_only_a_trial_that_can_win_reaches_the_target_and_not_one_lucky_seed():
    keys = {"search": {"target": 1}, "prune": "none"}
    required = simulate(objective=LOSS | {"require": "loss > 0.5"}, loss=by_table(0, 3, 1, 0.7), **keys)
    assert (required.run().best.score, len(required.assignments)) == (1, 3)
    space = {"x": [0, 1, 2], "seed": [0, 1]}
    seeded = simulate(space=space, loss=lambda params, step: [9 * params["seed"], 1, 0][params["x"]], **keys)
    assert (seeded.run().best.params["x"], len(seeded.assignments)) == (1, 4)


@pytest.mark.parametrize(("patience", "trained", "best"), [(1, 3, 7), (2, 7, 4), (3, 8, 1)])
def test_a_search_ends_after_so_many_trials_without_a_gain_and_a_tie_is_none(patience, trained, best):
    simulation = simulate(loss=by_table(9, 7, 7, 5, 4, 4, 6, 1), search={"patience": patience}, prune="none")
    assert (simulation.run().best.score, len(simulation.assignments)) == (best, trained)


def test_at_the_target_paused_trials_stay_paused_until_it_is_raised():
    def loss(params, step):
        return params["x"] / 10 + 20 / step

    first = simulate(loss=loss, search={"target": 9}).run()
    assert [trial.state for trial in first.trials] == ["completed"] + ["paused"] * 7
    assert "loss has reached 9" in first.notes[0]
    raised = simulate(loss=loss, search={"target": 0})
    assert all(trial.is_finished for trial in raised.run().trials)
    assert all(one.checkpoint for one in raised.assignments)


@pytest.mark.parametrize("search", [{"target": 0.5}, {"patience": 5}])
def test_a_sampler_with_pruning_on_several_gangs_stops_early_and_leaves_no_trial_running(search):
    results = simulate(
        3, space={"x": {"uniform": [0, 1]}}, search={"sampler": "tpe", "trials": 99} | search
    ).run()
    assert (len(results.trials) < 40, results.to_sample) == (True, 0)
    assert all(one.is_finished or (one.state == "paused" and "target" in search) for one in results.trials)


def test_finishing_a_pruned_trial_does_not_open_an_ended_search_again():
    keys = {"space": {"x": range(30)}, "search": {"sampler": "tpe", "trials": 30, "patience": 2}}
    ended = simulate(**keys).run()
    finished = simulate(**keys).run(finish=[ended.trials[-1].id])
    assert (finished.notes, finished.to_sample, len(finished.trials)) == (ended.notes, 0, len(ended.trials))
    assert "2 trials brought no gain" in finished.notes[0]


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
@pytest.mark.parametrize("name", ["GridSampler", "BruteForceSampler"])
@pytest.mark.parametrize("turns", [None, 30, 50])
def test_a_sampler_of_optunas_that_runs_out_of_points_ends_the_search(name, turns):
    for own_turns in (turns, None):
        sampler = getattr(optuna.samplers, name)(*[{"x": [0, 1, 2]}] * (name == "GridSampler"))
        results = simulate(
            space={"x": [0, 1, 2]}, search={"sampler": sampler, "trials": 5}, prune="none"
        ).run(own_turns)
    assert [trial.score for trial in results.trials] == [0.05, 1.05, 2.05]
    assert results.notes == ["The space has no more points to try; 2 trials left out."]
