"""A verdict holds only while its grounds do: edits between the runs of one folder, on simulated gangs."""

import math
import os
import shutil
import tempfile

import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps import InputError, Sweep
from sweeps.core.messages import Ended
from sweeps.store.journal import Journal
from tests.simulation import Simulation
from tests.support import LOSS, refusal


def simulate(loss=None, save=(10, 0), gangs=1, **keys):
    keys = {"trainable": print, "objective": LOSS, "space": {"x": range(8)}, **keys}
    return Simulation(Sweep(**keys), gangs=gangs, loss=loss, save=save)


def two_metrics(params, step):
    return {"loss": params["x"] + 1 / step, "accuracy": params["x"] + step / 20}


def trained(simulation):
    return {one.params["x"] for one in simulation.assignments}


@pytest.mark.parametrize("prune", ["none", "auto"])
@pytest.mark.parametrize("turns", [None, 5])
def test_an_objective_that_no_stored_curve_has_is_refused_and_nothing_is_set_aside(prune, turns):
    simulate(two_metrics, prune=prune).run(turns)
    typo = simulate(two_metrics, prune=prune, objective={"metric": "acuracy", "mode": "max"})
    stored = [file.read_bytes() for file in (typo.folder.journal, typo.folder.manifest)]
    message = refusal(typo.run)
    assert "they reported loss, accuracy.\nDid you mean `accuracy`?" in message
    assert [file.read_bytes() for file in (typo.folder.journal, typo.folder.manifest)] == stored


def test_a_metric_that_is_new_is_run_for_when_that_is_asked():
    simulate(prune="none").run()
    again = simulate(two_metrics, prune="none", objective={"metric": "accuracy", "mode": "max"})
    assert (again.run(on_change="redo").best.score, len(trained(again))) == (8, 8)


def test_the_trial_that_showed_a_typo_in_the_first_run_is_not_trained_again():
    first = simulate(prune="none", objective={"metric": "los", "mode": "min"})
    assert first.run().trials[-1].state == "failed"
    second = simulate(prune="none")
    assert (second.run().best.score, trained(first), 0 in trained(second)) == (0.05, {0}, False)


def test_a_completed_trial_without_the_new_objective_keeps_its_curve():
    def loss(params, step):
        return {"loss": params["x"]} | ({"extra": 1} if params["x"] else {})

    simulate(loss, prune="none").run()
    for metric, state in (("extra", "failed"), ("loss", "completed")):
        again = simulate(loss, prune="none", objective={"metric": metric, "mode": "min"})
        (first,) = [trial for trial in again.run().trials if trial.params["x"] == 0]
        assert (first.state, again.steps) == (state, 0)


@pytest.mark.parametrize("save", [(10, 0), None])
@pytest.mark.parametrize("prune", ["auto", {"pruner": "median", "n_startup_trials": 1}])
def test_a_trial_that_was_pruned_by_trials_which_were_removed_is_judged_again(save, prune):
    def loss(params, step):
        curves = {"leaky": 0.01 * params["x"], "quick": 0.7 + 0.5 / step, "slow": 0.1 + 0.5 / step}
        return curves[params["model"]] + 0.001 * params["x"]

    wide = {"model": ["leaky", "quick", "slow"], "x": range(4)}
    before = simulate(loss, save, space=wide, prune=prune, search={"seed": 3}).run()
    assert before.best.params == {"model": "leaky", "x": 0}
    after = simulate(loss, save, space={"model": ["quick", "slow"], "x": [0]}, prune=prune).run()
    assert (after.best.params["model"], after.best.score) == ("slow", pytest.approx(0.125))


def test_a_slow_starter_gets_its_turn_once_the_sweep_is_narrowed():
    def loss(params, step):
        return {"leaky": 0, "quick": 0.7 + 0.5 / step, "slow": 0.1 + 5 / step}[params["model"]] + params[
            "x"
        ] / 1000

    simulate(loss, space={"model": ["leaky", "quick", "slow"], "x": [0, 1, 2]}).run()
    best = simulate(loss, space={"model": ["quick", "slow"], "x": [0]}).run().best
    assert (best.params["model"], best.score) == ("slow", pytest.approx(0.35))


def test_removing_a_trial_that_pruned_nobody_runs_nothing():
    simulate(space={"x": range(18)}).run()
    narrowed = simulate(space={"x": range(17)})
    assert (narrowed.run().best.params, narrowed.steps) == ({"x": 0}, 0)


@pytest.mark.parametrize(
    ("keys", "best", "again"),
    [
        ({"objective": {"metric": "loss", "mode": "max"}}, 7, {7, 6}),
        ({"objective": LOSS | {"at": "best"}}, 0, set()),
        ({"prune": "cautious"}, 0, {3}),
        ({"prune": "none"}, 0, {2, 3, 4, 5, 6, 7}),
    ],
)
@pytest.mark.parametrize("prune", ["moderate", "auto"])
def test_another_mode_at_or_policy_runs_only_the_pruned_trials_that_it_would_not_prune(
    keys, best, again, prune
):
    first = simulate(prune=prune).run()
    assert {trial.params["x"] for trial in first.trials if trial.state == "completed"} == {0, 1}
    edited = simulate(**{"prune": prune} | keys)
    assert edited.run().best.params == {"x": best}
    assert trained(edited) >= again and (again or not edited.steps)
    assert not trained(edited) & {0, 1}


def test_a_pruner_object_with_other_options_is_another_policy():
    assert simulate(prune=optuna.pruners.ThresholdPruner(upper=0)).run().best is None
    assert simulate(prune=optuna.pruners.ThresholdPruner(upper=3)).run().best.params == {"x": 0}


def test_a_trial_that_was_pruned_by_trials_which_then_diverged_beats_a_worse_one_that_completed():
    def loss(params, step):
        return math.nan if params["x"] < 4 and step == 20 else params["x"]

    for seed in range(6):
        sweep = Sweep(trainable=print, objective=LOSS, space={"x": range(8)}, search={"seed": seed})
        assert Simulation(sweep, f"s{seed}", loss=loss, save=None).run().best.params == {"x": 4}


EDITS = st.fixed_dictionaries(
    {},
    optional={
        "x": st.sets(st.integers(0, 9), min_size=1).map(sorted),
        "seeds": st.sampled_from([[], [0, 1], [1, 2], [0, 1, 2]]),
        "folds": st.sampled_from([[], [], [0, 1], [0, 1, 2]]),
        "metric": st.sampled_from(["loss", "gain", "typo"]),
        "mode": st.sampled_from(["min", "max"]),
        "at": st.sampled_from(["last", "best"]),
        "prune": st.sampled_from(
            ["auto", "auto", "cautious", "moderate", "aggressive", "none", {"pruner": "median"}]
        ),
        "sampler": st.sampled_from([{}, {}, {"sampler": "random", "trials": 5}]),
        "code": st.integers(0, 1),
        "require": st.sampled_from(
            [[], ["late < 3"], ["late > 1"], ["early != 2", "late < 4"], ["early < 0"]]
        ),
        "also": st.sampled_from([[], [{"metric": "early", "mode": "min"}]]),
        "add": st.integers(0, 14),
    },
)
AXES = {"x": "x", "seed": "seeds", "fold": "folds"}
RUNS = st.tuples(EDITS, st.none() | st.integers(0, 60), st.booleans(), st.sampled_from([None, None, "redo"]))


def edited_sweep(keys):
    def train(trial, code=keys["code"]): ...

    return Sweep(
        trainable=train,
        space={name: keys[key] for name, key in AXES.items() if keys[key]},
        objective={name: keys[name] for name in ("metric", "mode", "at", "require", "also")},
        prune=keys["prune"],
        search=keys["sampler"],
    )


def answer(results):
    """Also the front, and the nearest trial where none can win."""
    named = filter(None, (results.best, results.nearest, *results.pareto_front))
    return [(one.id, one.score, one.mean, one.broken) for one in named]


@settings(max_examples=int(os.environ.get("SWEEP_EXAMPLES", 25)))
@given(st.lists(RUNS, min_size=1, max_size=5), st.integers(1, 3), st.booleans(), st.integers(0, 99))
def test_after_any_edits_and_interruptions_the_winner_is_that_of_a_fresh_folder(runs, gangs, saves, seed):
    """The curves never cross, but one fold is hard. One point diverges late, and ranks are sometimes lost.

    Of the metrics that are required, one is known from the start and one only at the end.
    """
    keys = {"x": list(range(10)), "seeds": [], "metric": "loss", "mode": "min", "at": "last", "code": 0}
    keys |= {"folds": [], "prune": "auto", "sampler": {}, "require": [], "also": []}
    added = []

    def metrics(params, step):
        place = (params["x"] * (7 if keys["code"] else 3) + seed) % 10
        luck = (params["x"] + 1) * (params.get("seed", 0) + 1) % 3 / 1000 + 20 * (params.get("fold", 0) % 2)
        loss = math.nan if (params["x"], step) == (seed % 12, 19) else place + luck + params["x"] / 100
        gain = (place * 3) % 10 + luck + params["x"] / 100 + step / 20
        late = {"late": (params["x"] * 2 + seed) % 5} if step == 20 else {}
        return {"loss": loss + 1 / step, "gain": gain, "early": (params["x"] + seed) % 4, **late}

    def simulation(folder):
        def fault(assignment, step):
            return Ended(error="lost", fault="node") if made.random.random() < 0.005 else None

        made = Simulation(
            edited_sweep(keys), folder, gangs, metrics, fault, (10, 0) if saves else None, seed=seed
        )
        return made

    completed = {}  # the version of the code that each ran under
    with tempfile.TemporaryDirectory() as folder:
        for number, (edit, turns, is_killed, on_change) in enumerate([({}, None, False, None), *runs]):
            keys |= edit
            if "add" in edit:
                added.append(Sweep().add({"x": edit["add"]}, f"{folder}/kept"))
            current = simulation(f"{folder}/kept")
            try:
                results = current.run(turns, is_killed=is_killed, on_change=on_change)
            except InputError as error:
                assert keys["metric"] == "typo" or "the code of" in str(error)
                assert not current.assignments
                continue
            for one in results.trials if on_change else ():
                if keys["metric"] == "typo" or completed.get(one.id) != keys["code"]:
                    completed.pop(one.id, None)
            assert not completed.keys() & {one.id for one in current.assignments}
            completed |= {one.id: keys["code"] for one in results.trials if one.state == "completed"}
            if keys["metric"] == "typo":
                assert results.best is None
                continue
            last = current if turns is None else simulation(f"{folder}/kept")
            if last is not current and number < len(runs):
                continue
            results = results if last is current else last.run()
            assert not completed.keys() & {one.id for one in last.assignments} or last is current
            assert not any(one.pruned for one in results.trials if one.is_added)
            assert {one.id for one in added} == {one.id for one in results.trials if one.is_added}
            assert all(
                len(one["scores"]) == len(one["trials"])
                for one in results.settings[:1]
                if results.best and one["point"]["x"] != seed % 12
            )
            fresh = simulation(f"{folder}/fresh-{number}")
            if added:
                fresh.run(turns=0)
                shutil.copytree(f"{folder}/kept/added", fresh.folder.added)
            assert answer(results) == answer(fresh.run())


def test_1_and_1_point_0_keep_their_one_id_and_the_user_is_told():
    both = simulate(space={"x": [1.0, 1, 2, 2]})
    results = both.run()
    assert [trial.params["x"] for trial in results.trials] == [1, 2]
    (note,) = results.notes
    assert note.startswith("space.x has 1.0 and 1, which count as one value, so only the second is run")
    respelt = simulate(space={"x": [1.0, 2]})
    assert (respelt.run().best.id, respelt.steps) == (results.best.id, 0)
    assert (
        "1 trial: kept, though a number such as 1 is now written 1.0, or the reverse."
        in respelt.watcher.notes
    )


def test_a_further_objective_that_is_added_gets_its_values_at_the_rungs_from_the_stored_curves():
    simulate(two_metrics, prune="none", space={"x": [1]}).run()
    objective = LOSS | {"also": {"metric": "accuracy", "mode": "max"}}
    again = simulate(two_metrics, prune="none", space={"x": [1]}, objective=objective)
    again.run()
    (stored,) = Journal(again.folder.journal).trials.values()
    assert (again.steps, stored.status.also_rungs["accuracy"][50]) == (0, 1.5)
