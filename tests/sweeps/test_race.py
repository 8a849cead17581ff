"""The race over seeds and folds: which settings get further repeats, on simulated gangs."""

import json
import math
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import optuna
import pytest
from sweeps.own.dashboards.report import render_report

from sweeps import Results, Sweep
from sweeps.core.scoring.objective import Objective
from sweeps.core.scoring.outlook import chance_of_winning, likeliest
from sweeps.core.state import Pruned, Status, TrialState
from sweeps.own.dashboards import print_plan
from sweeps.policies.race import Race
from sweeps.results.insights import evidence
from tests.repeats import completed, noisy, printed, ran, simulate
from tests.support import LOSS, sweep, write


@pytest.mark.parametrize("gangs", [1, 3])
def test_repeats_go_only_to_the_settings_that_can_still_win(gangs, capsys):
    simulation = simulate(gangs=gangs)
    results = simulation.run()
    counts = completed(results)
    assert (results.best.point["x"], counts[0], counts[7]) == (0, 5, 1)
    assert sum(counts.values()) <= 20 and all(one.is_finished for one in results.trials)
    last = results.settings[-1]
    evidence = {"cause": "behind", "rival": "x=0", "repeats": 1, "is_estimated": False}
    assert last["dropped"] == evidence | {
        "behind": pytest.approx(7, abs=0.5),
        "chance": pytest.approx(0, abs=1e-4),
    }
    assert (last["is_beaten"], last["interval"]) == (True, None)
    assert "behind x=0 on 1 fold, with under 1% chance to make that up" in printed(capsys, results)
    assert f"Its setting was dropped: {last['behind']:.4f} behind x=0" in render_report(results)
    assert len(list(Path("sim").glob("trials/*/checkpoints/*"))) == 1 and results.best.checkpoint
    again = simulate(gangs=gangs)
    assert (again.run().to_json(), again.steps) == (results.to_json(), 0)


def test_an_easy_first_fold_does_not_put_a_dropped_setting_ahead_or_on_the_front():
    def metrics(params, step):
        return {"loss": params["x"] + 100 * params["fold"] + noisy(params) % 0.01, "ms": 5}

    results = simulate(metrics, objective=LOSS | {"also": {"metric": "ms", "mode": "min"}}).run()
    assert completed(results)[7] == 1
    assert (results.best.point["x"], {one.point["x"] for one in results.pareto_front}) == (0, {0})


def test_a_setting_that_is_behind_goes_on_if_it_is_better_in_a_further_objective():
    objective = LOSS | {"also": {"metric": "ms", "mode": "min"}}
    results = simulate(
        lambda p, _: {"loss": noisy(p), "ms": 1 if p["x"] == 5 else 2}, objective=objective
    ).run()
    assert {one.point["x"] for one in results.pareto_front} == {0, 5}
    assert (completed(results)[5], completed(results)[7]) == (5, 1)


def test_a_setting_that_breaks_a_requirement_drops_no_other_and_is_dropped_itself():
    objective = LOSS | {"require": "ms < 5"}
    results = simulate(
        lambda p, _: {"loss": noisy(p), "ms": 9 if p["x"] < 3 else 1}, objective=objective
    ).run()
    assert (results.best.point["x"], completed(results)[3]) == (3, 5)
    first = next(one for one in results.settings if one["name"] == "x=0")
    assert first["dropped"]["cause"] == "requirement" and 2 <= len(first["scores"]) < 5


def test_dropped_settings_come_back_when_the_leaders_diverge():
    results = simulate(lambda p, _: math.nan if p["x"] < 5 and p["fold"] == 4 else noisy(p)).run()
    assert (results.best.point["x"], completed(results)[5]) == (5, 5)


def test_a_setting_with_a_diverged_repeat_gets_no_more():
    results = simulate(lambda p, _: math.nan if (p["x"], p["fold"]) == (0, 1) else noisy(p)).run()
    first = next(one for one in results.settings if one["name"] == "x=0")
    assert (results.best.point["x"], first["dropped"]["cause"], len(first["scores"])) == (1, "lost_repeat", 1)


def test_settings_that_are_equal_all_run_in_full():
    results = simulate(lambda p, _: p["fold"]).run()
    assert (set(completed(results).values()), len(results.tied)) == ({5}, 7)


@pytest.mark.parametrize("save", [(10, 0), None])
@pytest.mark.parametrize("prune", ["auto", {"pruner": "median", "n_startup_trials": 1}])
def test_single_trials_are_pruned_against_those_of_their_own_fold(save, prune):
    simulation = simulate(lambda p, step: noisy(p) + 1 / step, 20, save=save, prune=prune)
    results = simulation.run()
    assert (results.best.point["x"], completed(results)[0]) == (0, 5)
    assert sum(0 < one.progress < 1 for one in results.trials if one.pruned) >= 3
    assert simulation.steps < 0.45 * 40 * 20


@pytest.mark.parametrize("save", [(10, 0), None])
def test_a_setting_whose_first_trial_was_pruned_can_win_and_then_runs_all_its_repeats(save):
    def loss(params, step):
        table = {0: [1.0, 0.0, 0.1, 0.0, 0.2], 1: [0.5, 1.1, 0.4, 0.9, 0.7], 2: [0.6, 0.8, 1.4, 0.5, 0.9]}
        return table.get(params["x"], [params["x"] + 5] * 5)[params["fold"]]

    search = {"start": [{"x": 1}, {"x": 2}]}
    simulation = simulate(loss, 20, save=save, space={"x": range(12), "fold": range(5)}, search=search)
    results = simulation.run()
    assert ran(simulation)[:2] == [(1, 0), (2, 0)]
    assert "pruned" in simulation.watcher.states[results.find("x=0 fold=0").id]
    assert (results.best.point["x"], results.best.mean) == (0, pytest.approx(0.26))


def test_finish_completes_a_dropped_setting_and_no_other():
    before = simulate().run()
    chosen = [one.id for one in before.trials if one.point["x"] == 7]
    again = simulate()
    after = again.run(finish=chosen)
    assert sorted(ran(again)) == [(7, fold) for fold in range(1, 5)]
    assert completed(after) == completed(before) | {7: 5} and all(one.is_finished for one in after.trials)
    assert next(one for one in after.settings if one["name"] == "x=7")["dropped"] is None


def test_without_pruning_every_repeat_runs_and_only_the_missing_ones():
    first = simulate()
    first.run()
    again = simulate(prune="none")
    assert set(completed(again.run()).values()) == {5}
    assert sorted(ran(first) + ran(again)) == [(x, fold) for x in range(8) for fold in range(5)]


def test_a_further_fold_runs_only_where_it_can_matter():
    simulate().run()
    again = simulate(space={"x": range(8), "fold": range(6)})
    assert (completed(again.run())[0], ran(again)) == (6, [(0, 5)])


def test_over_seeds_and_folds_the_first_repeats_differ_in_both():
    simulation = simulate(space={"x": [0], "seed": [7, 8], "fold": [0, 1, 2]})
    assert evidence(simulation.run())["repeat"] == "repeat"
    order = [(one.params["fold"], one.params["seed"]) for one in simulation.assignments]
    assert order == [(0, 7), (1, 8), (2, 7), (0, 8), (1, 7), (2, 8)]


def test_an_added_setting_gets_all_repeats_so_that_one_easy_fold_cannot_win():
    def loss(params, step):
        return params["x"] + 100 * params["fold"]

    simulate(loss).run()
    Sweep().add({"x": 20, "fold": 0}, "sim")
    assert simulate(loss).run().best.point["x"] == 0
    Sweep().add({"x": -1}, "sim")
    results = simulate(loss).run()
    assert (results.best.point["x"], completed(results)[-1], completed(results)[20]) == (-1, 5, 1)


@pytest.mark.parametrize("sampler", ["random", "tpe"])
def test_a_sampler_draws_settings_and_trials_counts_their_runs(sampler, capsys):
    keys = {
        "space": {"x": {"uniform": [0, 50]}, "seed": [1, 2, 3]},
        "search": {"sampler": sampler, "trials": 32},
    }
    simulation = simulate(**keys)
    print_plan(simulation.plan.to_json() | {"cases": {}, "estimate": None})
    assert (
        "search.trials is 32, which makes 10 settings on 3 seeds: up to 30 runs." in capsys.readouterr().out
    )
    results = simulation.run()
    assert [len(one["trials"]) for one in results.settings] == [3] * 10
    assert results.best.point["x"] == min(completed(results)) and len(results.settings[0]["scores"]) == 3
    assert (len(simulation.assignments) < 24, results.to_sample) == (True, 0)
    again = simulate(**keys)
    assert (len(again.run().trials), again.steps) == (30, 0)


@pytest.mark.parametrize("prune", ["none", "auto"])
def test_a_sampler_learns_each_settings_mean_once_and_knows_no_fold(prune):
    search = {"sampler": optuna.samplers.TPESampler(seed=0), "trials": 40}
    space = {"x": {"uniform": [0, 50]}, "fold": [0, 1, 2, 3]}
    simulation = simulate(lambda p, _: p["x"] + 100 * p["fold"], space=space, search=search, prune=prune)
    simulation.run()
    told = simulation.sampler_study.trials
    assert [[*one.params] for one in told] == [["x"]] * 10
    assert [one.value for one in told] == pytest.approx([one.params["x"] + 150 for one in told])
    resumed = simulate(
        lambda p, _: p["x"] + 100 * p["fold"], space=space, search=search | {"trials": 44}, prune=prune
    )
    resumed.run()
    told = resumed.sampler_study.trials
    assert [one.value - one.params["x"] for one in told] == pytest.approx([150] * 11)


def test_a_search_that_gains_a_seed_keeps_its_settings_and_says_so():
    keys = {"search": {"sampler": "tpe", "trials": 12}}
    before = simulate(space={"x": {"uniform": [0, 50]}, "seed": [0, 1]}, **keys).run()
    again = simulate(space={"x": {"uniform": [0, 50]}, "seed": [0, 1, 2]}, **keys)
    after = again.run()
    assert completed(after).keys() == completed(before).keys() and len(after.settings[0]["scores"]) == 3
    assert any("That makes 18 trials, though search.trials is 12" in note for note in again.watcher.notes)


def test_a_target_is_reached_by_a_whole_mean_and_patience_lets_the_winner_finish():
    space = {"x": [3, 2, 1, 0, *range(4, 30)], "fold": [0, 1, 2]}
    keys = {"loss": lambda p, _: p["x"] + 10 * p["fold"], "space": space, "prune": "none"}
    results = simulate(search={"target": 11}, **keys).run()
    assert {x: count for x, count in completed(results).items() if count} == {3: 3, 2: 3, 1: 3}
    keys["prune"] = "auto"
    results = simulate(folder="patient", search={"patience": 4, "start": [{"x": 0}]}, **keys).run()
    assert (completed(results)[0], "4 trials brought no gain" in results.notes[-1]) == (3, True)
    assert fmean(map(bool, completed(results).values())) < 0.3


def test_a_script_over_folds_is_raced_finished_and_confirmed_from_the_command_line():
    write(
        "cv.py",
        """
        import sys
        x, fold, seed = map(int, sys.argv[1:])
        print(f"epoch 1/1 val_loss {x + 10 * fold + (x * 7 + fold * 3 + seed) % 5 / 100}")
        """,
    )
    keys = "params: {seed: 0}\nspace: {x: [0, 1, 2, 3, 4, 5], fold: [0, 1, 2]}\n"
    keys += "objective: {metric: val_loss, mode: min}"
    write("s.yaml", f"command: cv.py ${{x}} ${{fold}} ${{seed}}\n{keys}")
    assert "Best: x=0, with a mean val_loss of 10.0133 over 3 folds" in sweep("run", "s.yaml").stdout
    assert completed(Results.load("runs/s"))[5] == 1
    assert sweep("finish", "runs/s", "x=5").returncode == 0
    assert completed(Results.load("runs/s"))[5] == 3
    verdict = json.loads(sweep("confirm", "runs/s", "--top", 2, "--seeds", 2, "--json").stdout)
    assert [one["mean"] for one in verdict["finalists"]] == pytest.approx([10.02, 11.02], abs=0.02)
    assert [len(one["scores"]) for one in verdict["finalists"]] == [2, 2]
    assert "is for the built-in tasks" in sweep("evaluate", "runs/s").stderr
    assert "is for the built-in tasks" in sweep("export", "runs/s", "--refit").stderr


def test_a_setting_that_has_started_slowly_and_won_once_is_not_dropped_for_its_slow_starts():
    race = Race(Objective("loss", "min"), 0.07)

    def completed(early, final):
        return Status(TrialState.COMPLETED, final, rungs={20: early})

    for name, offset in (("steady", 0), ("worse", 0.2)):
        race.update(
            name, {str(n): completed(1 + offset, 0.6 + offset + n % 2 * offset / 50) for n in range(4)}
        )
    pruned = Status(TrialState.PRUNED, 2, rungs={20: 2}, pruned=Pruned(20, 2, 1.2))
    race.update("slow", {"0": completed(2, 0.5), "1": pruned, "2": pruned, "3": Status()})
    assert race.standings.contenders[0] == "slow" and "worse" in race.standings.dropped


def test_slow_starts_on_more_repeats_do_not_make_a_setting_hopeless():
    objective = Objective("loss", "min")
    leader = Status(TrialState.COMPLETED, 0.6, rungs={10: 1.3, 20: 1.0})
    slow = Status(TrialState.PRUNED, 1.5, rungs={10: 2.0, 20: 1.5}, pruned=Pruned(20, 1.5, 1.1))
    flat = replace(slow, rungs={10: 9.0, 20: 9.0}, pruned=Pruned(20, 9.0, 1.1))

    def dropped(least_chance):
        race = Race(objective, least_chance)
        race.update("slow", {"0": slow, "1": slow, "2": slow, "3": Status()})
        race.update("flat", {"0": flat, "1": flat, "2": flat, "3": Status()})
        race.update("leader", {str(n): leader for n in range(4)})
        race.update("worse", {str(n): replace(leader, score=0.7 + n / 1000) for n in range(4)})
        return race.standings.dropped

    chances = {name: why.chance for name, why in dropped(0.3).items()}
    assert chances["slow"] == pytest.approx(chance_of_winning(slow, leader, objective))
    assert list(likeliest(chances)) == ["slow"]
    assert dropped(0.07).keys() == {"flat", "worse"}


@pytest.mark.parametrize("save", [(10, 0), None])
def test_a_setting_that_starts_slowly_on_every_fold_gets_one_whole_trial_and_wins(save):
    def loss(params, step):
        if params["x"] == 7:
            return noisy(params) - 7 + (13 - step / 8 if step < 16 else -1)
        return noisy(params) + 10 - step / 2

    simulation = simulate(loss, 20, save=save)
    results = simulation.run()
    assert "pruned" in simulation.watcher.states[results.find("x=7 fold=0").id]
    assert (results.best.point["x"], completed(results)[7]) == (7, 5) and simulation.steps < 0.6 * 40 * 20
