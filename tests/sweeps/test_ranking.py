from pathlib import Path
from types import SimpleNamespace

import pytest

from sweeps import Sweep
from sweeps.core.scoring.objective import Objective
from sweeps.core.scoring.ranking import likely_winner, may_end_in_top, pareto_front, rank, winner
from sweeps.results.insights import evidence
from tests.simulation import Simulation
from tests.support import LOSS

LOW = Objective("loss", "min")


def trial(x, seed, score, state="completed"):
    return SimpleNamespace(
        id=f"{x}{seed}",
        point={"x": x, "seed": seed},
        state=state,
        score=score,
        progress=1,
        sample_rows=0,
        metrics={},
        sweep="",
    )


def ids(trials):
    return " ".join(one.id for one in trials)


def test_a_setting_with_a_seed_that_diverged_comes_after_those_without():
    trials = [trial("a", 0, 1), trial("a", 1, None, "diverged"), trial("b", 0, 5), trial("b", 1, 4)]
    assert (ids(rank(trials, LOW)), winner(trials, LOW).id) == ("b1 b0 a0 a1", "b1")


@pytest.mark.parametrize("seed", range(4))
def test_how_often_a_sampler_drew_a_setting_does_not_count(seed):
    search = {"sampler": "random", "trials": 6, "seed": seed}
    space = {"x": [0, 1, 2, 3], "seed": {"int": [1, 3]}}
    sweep = Sweep(trainable=print, objective=LOSS, space=space, search=search)
    results = Simulation(sweep, loss=lambda params, step: params["x"]).run()
    lowest = min(one.point["x"] for one in results.trials)
    assert (results.best.point["x"], evidence(results)["finalists"][0]["name"]) == (lowest, f"x={lowest}")


def test_a_setting_that_still_has_seeds_to_run_may_yet_win():
    trials = [
        trial("a", 0, 1),
        trial("a", 1, 2),
        trial("b", 0, 5),
        trial("c", 0, 3),
        trial("c", 1, 0, "running"),
    ]
    assert ids(may_end_in_top(trials, LOW, 1, lambda own: own[-1].state == "running")) == "a0 c0"
    assert ids(may_end_in_top(trials, LOW, 1, lambda own: True)) == "a0 b0 c0"
    assert may_end_in_top(trials, LOW, 0, lambda own: True) == []


def test_unfinished_trials_are_compared_at_a_rung_that_both_have_reached():
    rungs = {"far": {5: 9, 10: 8, 20: 1}, "good": {5: 7}, "new": {}, "same": {5: 7}}
    assert (likely_winner(rungs, LOW), likely_winner({"new": {}}, LOW)) == ("good", None)


@pytest.mark.parametrize("search", [{}, {"sampler": "tpe", "trials": 4}])
@pytest.mark.parametrize("gangs", [1, 3])
def test_the_checkpoint_that_is_kept_is_that_of_the_best_setting_and_not_of_the_luckiest_seed(search, gangs):
    table = {(1, 0): 0.30, (1, 1): 0.31, (2, 0): 0.29, (2, 1): 0.50}
    sweep = Sweep(trainable=print, objective=LOSS, space={"lr": [1, 2], "seed": [0, 1]}, search=search)
    results = Simulation(sweep, gangs=gangs, loss=lambda p, step: table[p["lr"], p["seed"]]).run()
    assert results.best.params == {"lr": 1, "seed": 0}
    assert list(Path("sim").absolute().glob("trials/*/checkpoints/*")) == [
        results.best.dir / "checkpoints/step-20"
    ]


@pytest.mark.parametrize("seed", range(3))
def test_in_a_tie_the_winner_has_the_checkpoint_whichever_ended_first(seed):
    sweep = Sweep(trainable=print, objective=LOSS, space={"x": range(4)}, search={"seed": seed})
    best = Simulation(sweep, gangs=4, loss=lambda params, step: 1, seed=seed).run().best
    assert (best.params, (best.dir / "checkpoints/step-20").exists()) == ({"x": 0}, True)


def single(name, score, state="completed", **more):
    """A trial that is a setting of its own."""
    return SimpleNamespace(**vars(trial(name, "", score, state)) | {"point": {"x": name}} | more)


def test_unfinished_trials_are_ranked_by_how_far_they_came_and_their_rows_before_their_score():
    trials = [
        single("early", 1, "pruned", progress=0.2),
        single("sampled", 2, "pruned", progress=0.5, sample_rows=64),
        single("worse", 9, "pruned", progress=0.5),
        single("better", 8, "pruned", progress=0.5),
    ]
    assert ids(rank(trials, LOW)) == "better worse sampled early"


def test_a_trial_that_breaks_a_requirement_stands_between_the_winners_and_the_unfinished():
    trials = [
        single("pruned", 0, "pruned"),
        single("slow", 1, metrics={"ms": 9}),
        single("fast", 2, metrics={"ms": 1}),
    ]
    assert ids(rank(trials, Objective("loss", "min", require=("ms < 5",)))) == "fast slow pruned"


def test_trials_that_are_equal_in_every_objective_are_both_on_the_front():
    trials = [single(name, score, metrics={"ms": 1}) for name, score in (("a", 1), ("b", 1), ("c", 2))]
    front = pareto_front(trials, Objective("loss", "min", also=(Objective("ms", "min"),)))
    assert ids(one.trials[0] for one in front) == "a b"
