"""`objective.require` and `objective.also`, on simulated gangs."""

import math

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from dashboards.ranking import print_ranking
from dashboards.report import render_report
from sweeps import Sweep
from sweeps.core.scoring.curve import Curve, Report
from sweeps.core.scoring.objective import Objective
from sweeps.core.state import Status
from sweeps.own.search_spaces import Expression
from tests.simulation import Simulation
from tests.support import LOSS, mlflow_runs, plan, refusal

PRUNERS = ["auto", "cautious", "aggressive", {"pruner": "median", "n_startup_trials": 1}]
PRUNERS += [{"pruner": "successive_halving", "min_resource": 5}]
SIZE = [{"metric": "size", "mode": "min"}]


def slow_is_good(params, step):
    """The lower the loss, the higher the latency, which is known only at the end."""
    return {"loss": params["x"] + 0.1 / step} | ({"ms": 100 - 5 * params["x"]} if step == 20 else {})


def simulate(require=(), also=(), loss=slow_is_good, gangs=1, save=(10, 0), **keys):
    objective = LOSS | {"require": require, "also": also} | keys.pop("objective", {})
    keys = {"trainable": print, "objective": objective, "space": {"x": range(16)}, **keys}
    return Simulation(Sweep(**keys), gangs=gangs, loss=loss, save=save)


def xs(trials):
    return [trial.params["x"] for trial in trials]


def trained(simulation):
    return set(xs(simulation.assignments))


@pytest.mark.parametrize(("gangs", "save"), [(1, (10, 0)), (1, None), (4, (10, 0)), (4, None)])
@pytest.mark.parametrize("prune", PRUNERS, ids=str)
def test_the_best_feasible_trial_wins_and_no_infeasible_one_prunes_it(prune, gangs, save):
    results = simulate("ms < 62", prune=prune, gangs=gangs, save=save).run()
    assert (results.best.params, results.best.score, results.best.broken) == ({"x": 8}, 8.005, [])
    (fastest,) = [trial for trial in results.trials if trial.params["x"] == 0]
    assert (fastest.state, fastest.score, fastest.broken) == ("completed", 0.005, ["ms < 62 (ms is 100)"])
    assert all(trial.params["x"] > 8 for trial in results.trials if trial.pruned)


def test_trials_behind_a_feasible_one_are_pruned_and_only_the_winner_keeps_its_checkpoint():
    simulation = simulate("ms < 62")
    results = simulation.run()
    assert sorted(xs(one for one in results.trials if one.pruned)) == list(range(9, 16))
    assert xs(one for one in results.trials if simulation.store.has(one.id, 20)) == [8]


def test_a_slow_starter_that_only_infeasible_trials_are_far_ahead_of_wins():
    def loss(params, step):
        curve = {0: 0.5 + 4 / step, 1: 0.9 + 1 / step}.get(params["x"], 0.001 * params["x"])
        return {"loss": curve, "ms": 10 * params["x"]}

    for prune in ("auto", "moderate", "aggressive"):
        assert simulate("ms < 15", loss=loss, prune=prune, name=prune).run().best.params == {"x": 0}


def test_without_a_feasible_trial_the_nearest_is_shown_and_keeps_its_checkpoint(capsys):
    simulation = simulate(["ms < 20", "loss < 99"])
    results = simulation.run()
    assert (results.best, xs(results.trials[:3]), results.to_json()["nearest"]) == (
        None,
        [15, 14, 13],
        results.trials[0].id,
    )
    assert simulation.store.has(results.nearest.id, 20)
    print_ranking(results)
    told = "No trial meets the requirements. The nearest is x=15, with loss 15.0050"
    assert told in capsys.readouterr().out and told in render_report(results)
    assert "breaks ms < 20 (ms is 25)" in refusal(Sweep().confirm, "sim")


@pytest.mark.parametrize("keys", [{"require": "mss < 62"}, {"also": {"metric": "mss", "mode": "min"}}])
def test_a_metric_that_is_never_reported_stops_the_sweep_and_its_trial_is_kept(keys):
    typo = simulate(**keys, prune="none")
    typo.run()
    assert "names `mss`, which trial" in str(typo.controller.halt.refusal)
    assert "Did you mean `ms`?" in str(typo.controller.halt.refusal)
    mended = simulate("ms < 62", prune="none")
    assert (mended.run().best.params, trained(typo), 0 in trained(mended)) == ({"x": 8}, {0}, False)
    stored = mended.folder.journal.read_bytes()
    assert "`mss`, which no stored trial has reported" in refusal(simulate(**keys, prune="none").run)
    assert mended.folder.journal.read_bytes() == stored


def test_a_new_metric_is_run_for_when_that_is_asked():
    simulate(loss=lambda params, step: params["x"]).run()
    assert simulate("ms < 62").run(on_change="redo").best.params == {"x": 8}


def test_a_trial_whose_metric_has_no_value_cannot_win():
    def loss(params, step):
        return {"loss": params["x"]} | {0: {"ms": math.nan}, 1: {"ms": 99}, 2: {}}.get(params["x"], {"ms": 1})

    results = simulate("ms < 5", loss=loss, prune="none").run()
    assert (results.best.params, results.trials[-1].broken) == ({"x": 3}, ["ms < 5 (ms has no finite value)"])


def test_a_name_that_reads_as_arithmetic_goes_between_backticks():
    def loss(params, step):
        return {"loss": params["x"], "eval/ms": 9 - params["x"]}

    plain = simulate("eval/ms < 5", loss=loss)
    plain.run()
    assert "If you mean eval/ms, write its name between backticks" in str(plain.controller.halt.refusal)
    assert simulate("`eval/ms` < 5", loss=loss).run().best.params == {"x": 5}


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ("require: [auc]", "`auc` is no condition on a metric"),
        ("require: ['f1 > 0.5 and auc']", "is no condition on a metric"),
        ("require: [f1 > '0.5']", "with no quotes inside it"),
        ("require: ['peak_memory_mb < 1,000']", "is a list, which would always hold"),
        ("require: [peak_memory_mb < 2GB]", "with no unit"),
        ("require: [peak_memory < 20]", "Did you mean `peak_memory_mb`?"),
        ("also: [{metric: train_second, mode: min}]", "Did you mean `train_seconds`?"),
        ("also: [{metric: f1, mod: max}]", "Did you mean `mode`?"),
        ("also: [{metric: auc, mode: max}]", "`auc` is an objective twice"),
    ],
)
def test_a_bad_objective_is_refused_by_the_plan(objective, message):
    text = f"trainable: pair_classification\nobjective: {{metric: auc, mode: max, {objective}}}"
    assert message in refusal(plan, text)


@pytest.mark.parametrize(
    ("text", "shortfall"),
    [
        ("a < 2", 1e-12),
        ("a <= 2", 0),
        ("1 > a", 1),
        ("3 < a < 4", 1 / 3),
        ("a > 4 or a < 1", 0.5),
        ("not a > 1", 1),
        ("a in [3]", 1),
        ("a < 3 or absent < 1", 0),
        ("a < 0", 2),
    ],
)
def test_the_shortfall_is_a_share_of_the_limit(text, shortfall):
    assert Expression(text).shortfall({"a": 2}) == shortfall


def test_under_at_best_a_requirement_sees_the_best_step_and_what_came_only_later():
    curve, status = Curve(Objective("loss", "min", "best")), Status()
    for step, metrics in [(1, {"loss": 1}), (1, {"f1": 9}), (2, {"loss": 2}), (2, {"f1": 5, "ms": 7})]:
        curve.add(Report(step, 2, metrics))
    status.follow(curve)
    assert status.metrics == {"loss": 1, "f1": 9, "ms": 7}


@pytest.mark.parametrize("prune", ["auto", "aggressive", "none"])
def test_an_edited_requirement_runs_only_what_it_reopens(prune):
    completed = set(xs(one for one in simulate(prune=prune).run().trials if not one.pruned))
    for require, best, runs in [
        ("ms > 30", 0, False),
        ("ms < 92", 2, prune != "none"),
        ("ms < 99", 1, False),
    ]:
        edited = simulate(require, prune=prune)
        assert (edited.run().best.params, bool(edited.steps)) == ({"x": best}, runs and best not in completed)
        assert not trained(edited) & completed
    again = simulate(prune=prune)
    assert (again.run().best.params, again.steps) == ({"x": 0}, 0)


def test_a_setting_with_an_infeasible_seed_comes_after_those_without():
    def loss(params, step):
        return {"loss": params["x"], "ms": 9 if (params["x"], params["seed"]) == (0, 1) else 1}

    assert simulate("ms < 5", loss=loss, space={"x": [0, 1], "seed": [0, 1]}).run().best.params["x"] == 1


def test_the_sampler_the_journal_and_mlflow_are_told():
    keys = {"space": {"x": {"uniform": [0, 20]}}, "prune": "none", "save": None}
    simulate("ms < 20", **keys, search={"sampler": "tpe", "trials": 12}).run()
    later = simulate("ms < 20", **keys, search={"sampler": "tpe", "trials": 40})
    results = later.run_mirrored()
    assert sum(x > 14 for x in xs(later.assignments)) > 16  # of 28; by chance 8, and by the loss alone fewer
    stored = optuna.load_study(
        study_name="sweep", storage=JournalStorage(JournalFileBackend("sim/study.journal"))
    )
    assert stored.best_trial.params == later.sampler_study.best_trial.params == results.best.point
    runs = mlflow_runs(results)[2]
    assert [runs[one.id].data.tags["feasible"] for one in (results.best, results.trials[-1])] == [
        "true",
        "false",
    ]


def trade_off(params, step):
    """An even x buys a smaller size with a higher loss. An odd one is worse in both than the one before."""
    x = params["x"]
    return {"loss": x + 0.1 / step, "size": 100 - x + 3 * (x % 2)}


@pytest.mark.parametrize(("gangs", "save"), [(1, (10, 0)), (3, None)])
@pytest.mark.parametrize("prune", PRUNERS, ids=str)
def test_pruning_spares_the_pareto_front(prune, gangs, save):
    results = simulate(also=SIZE, loss=trade_off, prune=prune, gangs=gangs, save=save).run()
    assert (xs(results.pareto_front), results.best.params) == (list(range(0, 16, 2)), {"x": 0})
    assert any(trial.pruned for trial in results.trials)


@pytest.mark.parametrize(
    "size",
    [
        lambda x, step: {"size": 100 - x} if step == 20 else {},
        lambda x, step: {"size": 100 - x + 20 * x / step},
        lambda x, step: {"size": (20 - x) * step},
    ],
    ids=["known at the end", "falls late", "adds up"],
)
def test_a_trial_is_spared_while_a_further_objective_may_yet_put_it_on_the_front(size):
    def loss(params, step):
        return {"loss": params["x"]} | {name: n - params["x"] for name, n in size(params["x"], step).items()}

    assert len(simulate(also=SIZE, loss=loss).run().pareto_front) == 16


def test_a_further_objective_that_is_added_reopens_the_front(capsys):
    simulate(loss=trade_off).run()
    results = simulate("size > 87", SIZE, loss=trade_off).run()
    assert xs(results.pareto_front) == [0, 2, 4, 6, 8, 10, 12]
    assert results.to_pandas().query("is_on_front")["x"].tolist() == xs(results.pareto_front)
    print_ranking(results)
    assert "The Pareto front of loss and size has 7 trials" in capsys.readouterr().out
    assert render_report(results).count('"marks":["on the Pareto front"]') == 7


def test_the_sampler_sees_every_objective_also_after_a_kill():
    keys = {"also": SIZE, "loss": trade_off, "search": {"sampler": "tpe", "trials": 12}}
    simulate(**keys).run(turns=90)
    later = simulate(**keys)
    results = later.run()
    told = {trial.params["x"]: trial.values for trial in later.sampler_study.best_trials}
    assert told == {one.params["x"]: [one.score, one.metrics["size"]] for one in results.pareto_front}


def test_an_exact_tie_is_called_one_and_a_further_objective_orders_it(capsys):
    def loss(params, step):
        return {"loss": params["x"] // 3, "size": -params["x"]}

    results = simulate(loss=loss, prune="none").run()
    assert (results.best.params, xs(results.tied)) == ({"x": 0}, [1, 2])
    print_ranking(results)
    assert "It is an exact tie in loss with x=1" in capsys.readouterr().out
    assert "x=0 ties for the best" in render_report(results)
    assert simulate(also=SIZE, loss=loss, prune="none").run().best.params == {"x": 2}
