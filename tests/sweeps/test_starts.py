"""`search.start` and `search.learn_from`, on simulated gangs."""

import statistics

import pytest

from sweeps import Sweep
from tests.simulation import Simulation
from tests.support import LOSS, refusal

GRID = {"x": range(6), "lora.rank": [4, 8], "beta": {"choice": [0.5, 0.9], "when": "lora.rank == 8"}}
STARTS = [{"x": 4.0}, {"x": 4, "lora": {"rank": 4}}, {"beta": 0.9}]


def simulate(folder="sim", loss=None, **keys):
    keys = {"trainable": print, "objective": LOSS, "space": GRID, "params": {"total": 10}, **keys}
    return Simulation(Sweep(**keys), folder, loss=loss)


def begun(simulation):
    return list({one.id: one.params for one in simulation.assignments}.values())


@pytest.mark.parametrize(
    ("search", "count"),
    [({}, 18), ({"sampler": "random", "trials": 5}, 5), ({"sampler": "tpe", "trials": 5}, 5)],
)
def test_the_starts_run_first_with_their_other_axes_sampled_and_count_as_trials(search, count):
    simulation = simulate(search=search | {"start": STARTS[1:] + STARTS})
    assert len(simulation.run().trials) == count
    first, second, third = begun(simulation)[:3]
    assert (first["x"], first["lora"], second["beta"], third["x"]) == (4, {"rank": 4}, 0.9, 4)
    assert (third["lora"], type(third["x"])) == ({"rank": 8}, int)


@pytest.mark.parametrize("sampler", ["random", "tpe"])
def test_a_start_runs_once_through_kills_and_one_that_is_added_later_runs_too(sampler):
    def search(*starts):
        keys = {"sampler": sampler, "trials": 4, "start": starts}
        return simulate(space={"x": {"uniform": [0, 9]}, "y": {"uniform": [0, 1]}}, search=keys)

    for turns in (0, 1, 3, None):
        results = search({"x": 7}, {"x": 8}).run(turns)
    assert [sum(one.point["x"] == x for one in results.trials) for x in (7, 8)] + [len(results.trials)] == [
        1,
        1,
        4,
    ]
    later = search({"x": 7}, {"x": 8}, {"x": 0})
    assert later.run().best.point["x"] == 0


def defined(trial):
    return {"x": trial.suggest_float("u", 0, 1) + trial.suggest_int("n", 1, 3)}


def test_a_space_that_is_a_function_starts_from_its_own_parameters():
    for trained in ([2.25], []):
        simulation = simulate(
            space=defined, search={"sampler": "tpe", "trials": 1, "start": {"u": 0.25, "n": 2}}
        )
        simulation.run()
        assert [params["x"] for params in begun(simulation)] == trained


@pytest.mark.parametrize(
    ("keys", "start", "message"),
    [
        ({}, {"lora.rnk": 4}, "search.start[0] has `lora.rnk`, which is no axis.\nDid you mean `lora.rank`?"),
        ({}, {"x": 6}, "x=6, which is not among the axis's values, 0, 1, 2, 3, 4, 5.\nWiden the axis"),
        ({}, {"lora.rank": 4, "beta": 0.5}, "no trial of the space has lora.rank=4 beta=0.5"),
        ({"where": "x > 0"}, {"x": 0}, "no trial of the space has x=0"),
        (
            {},
            [{"x": 1}, {"x": 2}, {"x": 3}],
            "search.start has 3 points, which count towards search.trials, 2",
        ),
        ({"space": defined}, {"u": 2}, "search.start[0] does not fit the space"),
        ({"space": defined}, {"x": 2}, "no trial of the space has x=2"),
    ],
)
def test_a_start_that_cannot_run_is_refused(keys, start, message):
    assert message in refusal(simulate, search={"sampler": "tpe", "trials": 2, "start": start}, **keys)


def bowl(params, step):
    return abs(params["x"] - 70) + 1 / step


def last_week(**keys):
    keys = {"space": {"x": range(0, 100, 4), "old": [1]}, "prune": "none"} | keys
    return simulate("last-week", bowl, **keys).run()


def learning(trials, sampler="tpe", start=(), **keys):
    search = {"sampler": sampler, "trials": trials, "learn_from": "last-week", "start": start}
    return simulate(loss=bowl, search=search, **keys)


@pytest.mark.parametrize(
    "space",
    [
        {"x": {"uniform": [30, 130]}, "new": ["a", "b"], "old": [2]},
        lambda trial: {"x": trial.suggest_float("x", 30, 130), "new": trial.suggest_int("new", 0, 1)},
    ],
)
def test_an_earlier_sweep_guides_the_sampler_from_the_first_trial_and_is_neither_ranked_nor_counted(space):
    last_week(space={"x": {"uniform": [0, 100]}, "old": [1]}, search={"sampler": "random", "trials": 40})
    learning(8, space=space).run(turns=3)
    results = learning(8, space=space).run()
    assert len(results.trials) == 8
    assert statistics.median(abs(one.params["x"] - 70) for one in results.trials) < 12  # by chance 25


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_a_trial_that_an_earlier_sweep_completed_is_drawn_again_only_as_a_start(sampler):
    last_week()
    keys = {"space": {"x": {"int": [66, 73]}}, "params": {"total": 10, "old": 1}, "prune": "none"}
    results = learning(9, sampler, [{"x": 72}], **keys).run()
    assert sorted(one.params["x"] for one in results.trials) == [66, 67, 69, 70, 71, 72, 73]
    assert results.notes == ["The space has no more points to try; 2 trials left out."]


def test_the_same_point_with_another_model_is_another_trial():
    last_week(space={"x": [68, 72]}, params={"model": "small"})
    assert len(learning(2, space={"x": [68, 72]}, params={"model": "large"}).run().trials) == 2


def test_earlier_trials_prune_none():
    last_week()
    keys = {"space": {"x": [0, 1, 2]}, "prune": {"pruner": "median", "n_startup_trials": 3}}
    assert {trial.state for trial in learning(3, **keys).run().trials} == {"completed"}


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        (
            {"mode": "max"},
            "has another objective, the lowest final loss, so its scores say nothing of the highest",
        ),
        ({"metric": "f1"}, "has another objective"),
        ({"also": {"metric": "ms", "mode": "min"}}, "never reported `ms`, which objective.also names"),
    ],
)
def test_a_sweep_with_another_objective_is_refused(objective, message):
    last_week(space={"x": [1]})
    assert message in refusal(learning, 3, objective=LOSS | objective)


def test_learning_needs_a_sweep_folder_and_a_sampler():
    assert "last-week, which is not a sweep folder" in refusal(learning, 3)
    assert "but a grid runs all of its points" in refusal(learning, None, "grid")


def test_scores_on_another_scale_guide_the_sampler_to_the_same_points():
    last_week(space={"x": {"uniform": [0, 100]}}, search={"sampler": "random", "trials": 12})
    keys = {"space": {"x": {"uniform": [0, 100]}}, "prune": "none", "params": {"total": 1}}
    search = {"sampler": "tpe", "trials": 8, "learn_from": "last-week"}
    low, high = (
        simulate(
            f"s{shift}",
            lambda params, step, shift=shift: abs(params["x"] - 50) + shift,
            search=search,
            **keys,
        )
        for shift in (-1000, 1000)
    )
    assert [one.point for one in low.run().trials] == [one.point for one in high.run().trials]
