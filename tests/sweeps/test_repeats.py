"""Seeds and folds: their means in the ranking, on simulated gangs."""

import json
from pathlib import Path

import pytest
from sweeps.own.dashboards.report import render_report

from sweeps import Results
from sweeps.decision.export import export
from sweeps.results import table_rows
from tests.repeats import completed, noisy, printed, simulate
from tests.simulation import Watcher
from tests.support import LOSS, mlflow_runs, refusal

FOLDS = {0.001: [0.72, 0.80, 0.88], 0.01: [0.65, 0.75, 0.91]}
HIGH = {"metric": "accuracy", "mode": "max"}


def lucky_fold(**keys):
    def accuracy(params, step):
        return {"accuracy": FOLDS[params["lr"]][params["fold"]] - 0.01 * (10 - step) / 9}

    return simulate(accuracy, 10, space={"lr": list(FOLDS), "fold": [0, 1, 2]}, **{"objective": HIGH} | keys)


def test_the_best_mean_wins_and_not_the_lucky_fold(capsys):
    results = lucky_fold().run()
    assert (results.best.point, results.best.score) == ({"lr": 0.001, "fold": 2}, 0.88)
    assert results.best.mean == table_rows(results)[0]["mean"] == pytest.approx(0.80)
    first, second = json.loads(json.dumps(results.to_json(), allow_nan=False))["settings"]
    assert (first["name"], second["name"], second["mean"]) == ("lr=0.001", "lr=0.01", pytest.approx(0.77))
    assert [second["behind"], *second["behind_interval"]] == pytest.approx(
        [0.03, -0.10145, 0.16145], abs=1e-5
    )
    assert "Best: lr=0.001, with a mean accuracy of 0.8000 over 3 folds" in printed(capsys, results)
    assert [one.parent.parent for one in Path("sim").absolute().glob("trials/*/checkpoints/*")] == [
        results.best.dir
    ]
    (note,) = export(results, results.best, Path("model"), Watcher())[1:]
    assert note == "It scored 0.88, and the mean of its setting, 0.8, is what to expect."


def test_the_margin_of_the_report_is_between_means_with_its_paired_interval():
    page = render_report(lucky_fold().run()).replace('<span class="word">', "").replace("</span>", "")
    assert "<h1>lr=0.001 wins, with a mean accuracy of 0.8000 over 3 folds</h1>" in page
    assert (
        "It is 0.0300 ahead of the runner-up, lr=0.01, on the mean of 3 folds, "
        "with a 95% interval of -0.1014 to 0.1614." in page
    )


@pytest.mark.parametrize("over", [[], ["seed"], "seed"])
def test_an_axis_that_over_leaves_out_is_a_setting_like_any_other(over):
    results = lucky_fold(objective=HIGH | {"over": over}).run()
    assert (results.best.point, results.best.mean, results.settings) == ({"lr": 0.01, "fold": 2}, None, [])


def test_over_may_name_any_axis_and_no_other_word():
    space = {"x": [0, 1], "split": ["a", "b"]}
    table = {0: {"a": 1, "b": 3}, 1: {"a": 0, "b": 9}}
    results = simulate(
        lambda p, _: table[p["x"]][p["split"]], space=space, objective=LOSS | {"over": "split"}
    ).run()
    assert (results.best.point["x"], results.best.mean) == (0, 2)
    message = refusal(simulate, space=space, objective=LOSS | {"over": ["splt"]})
    assert "objective.over names `splt`, which is no axis.\nDid you mean `split`?" in message


def test_a_run_says_when_it_averages_an_axis_that_the_last_did_not():
    assert lucky_fold(objective=HIGH | {"over": ["seed"]}).run().best.point["lr"] == 0.01
    again = lucky_fold()
    assert again.run().best.point["lr"] == 0.001
    (note,) = [one for one in again.watcher.notes if "now averaged" in one]
    assert note.endswith("To rank them as before, set `objective.over: [seed]`.")


def test_mlflow_has_the_means_and_orders_by_them():
    results = lucky_fold(objective=HIGH | {"require": "accuracy > 0.78"}).run_mirrored()
    _, parent, children = mlflow_runs(results)
    assert parent.data.metrics["sweep/best_score"] == pytest.approx(0.8)
    shown = {
        (
            run.data.tags["setting"],
            run.data.metrics["sweep/place"],
            round(run.data.metrics["sweep/mean"], 2),
            run.data.tags["feasible"],
        )
        for run in children.values()
    }
    assert shown == {("lr=0.001", 1, 0.8, "true"), ("lr=0.01", 2, 0.77, "false")}


def test_requirements_and_the_front_go_by_means():
    ms = {0: [19, 19, 30], 1: [25, 10, 10], 2: [14, 14, 14], 3: [1, 30, 14]}
    objective = LOSS | {"require": "ms < 20", "also": {"metric": "ms", "mode": "min"}}
    space = {"x": range(4), "seed": [0, 1, 2]}
    results = simulate(
        lambda p, _: {"loss": p["x"], "ms": ms[p["x"]][p["seed"]]}, space=space, objective=objective
    ).run()
    assert (results.best.point["x"], {one.point["x"] for one in results.pareto_front}) == (1, {1, 2})
    broken = {(one.point["x"], *one.broken) for one in results.trials if one.broken}
    assert broken == {(0, "ms < 20 (ms is 22.6667 on average)")}


def test_equal_values_meet_on_average_the_limit_that_each_meets():
    objective = LOSS | {"require": "loss <= 0.1"}
    assert (
        simulate(lambda *_: 0.1, space={"x": [0], "seed": [0, 1, 2]}, objective=objective).run().best.mean
        == 0.1
    )


def test_a_range_is_averaged_and_not_raced():
    results = simulate(lambda p, step: noisy(p), 20, space={"x": range(8), "fold": {"int": [0, 2]}}).run()
    assert (results.best.point["x"], set(completed(results).values())) == (0, {3})
    assert results.notes[0].startswith("`fold` is a range, so its trials are averaged, and none is raced")


def test_an_earlier_sweep_guides_by_its_means():
    simulate(lambda p, _: p["x"] + 100 * p["fold"], folder="first").run()
    search = {"sampler": "tpe", "trials": 5, "learn_from": "first"}
    plan = simulate(space={"x": range(9), "fold": range(5)}, search=search).plan
    (earlier,) = plan.earlier_sweeps().values()
    assert {one.drawn[0]["x"]: round(one.status.score, 6) for one in earlier.observations} == {
        x: x + 200 for x in range(8)
    }


def test_sweeps_that_average_other_axes_are_not_ranked_together():
    lucky_fold(folder="one").run()
    lucky_fold(folder="two", objective=HIGH | {"over": []}).run()
    assert "only one of one and two averages fold" in refusal(Results.load, "one", "two")
