"""`prune: auto` on simulated gangs: what it stops, and what it holds on to."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps import Sweep
from sweeps.core.scoring.objective import Objective
from sweeps.core.state import Pruned, Status, TrialState
from sweeps.policies.base import Action
from sweeps.policies.names import RULES, GapRule
from sweeps.policies.registry import make_policy
from tests.simulation import Simulation
from tests.support import LOSS

SAVES = pytest.mark.parametrize("save", [(10, 0), None])


def simulate(loss, save=(10, 0), gangs=1, folder="sim", **keys):
    keys = {"trainable": print, "objective": LOSS, "space": {"x": range(12)}, **keys}
    return Simulation(Sweep(**keys), folder, gangs, loss, save=save)


def last_verdict(*curves, rates=(), mode="min"):
    """The curves are of trials that are all still running."""
    policy = make_policy("auto", Objective("loss", mode), 18)
    for place, rungs in enumerate(curves):
        policy.enter(str(place), rate=rates[place] if rates else None)
        verdict = policy.judge(str(place), Status(rungs=rungs), False, (), False)
    return None if verdict is Action.CONTINUE else verdict


def test_a_gap_counts_against_what_the_trial_would_gain_at_its_pace():
    leader = {40: 2.0, 50: 1.0}
    assert last_verdict(leader, {40: 7.5, 50: 6.5}) is None
    assert last_verdict(leader, {40: 8.0, 50: 7.0}) == Pruned(50, 7.0, 6.625)  # 1 + 1.5 * 5 * (1 - 1 / 4)
    assert last_verdict({40: -2.0, 50: -1.0}, {40: -8.0, 50: -7.0}, mode="max") == Pruned(50, -7.0, -6.625)


def test_a_trial_that_stalls_early_is_held_while_most_others_still_move():
    stalled, moving, level = {10: 0.7, 20: 0.7}, {10: 0.7, 20: 0.6}, {10: 0.6, 20: 0.6}
    assert last_verdict(moving, moving, stalled) is None
    assert last_verdict(moving, level, stalled).rung == 20
    assert last_verdict(*({20: one[10], 30: one[20]} for one in (moving, moving, stalled))).rung == 30


def test_a_gap_within_the_noise_of_either_curve_is_no_gap():
    assert last_verdict({10: 1.0, 20: 1.0}, {10: 1.3, 20: 1.3}).rung == 20
    assert last_verdict({10: 0.5, 20: 1.0}, {10: 1.3, 20: 1.3}) is None
    assert last_verdict({10: 1.0, 20: 1.0}, {10: 0.8, 20: 1.3}) is None


@pytest.mark.parametrize("change", [None, "the leader diverges", "it is spared"])
def test_a_trial_that_is_far_behind_goes_on_if_it_is_spared_or_its_leader_has_diverged(change):
    policy = make_policy("auto", Objective("loss", "min"), 18)
    leader = Status(rungs={10: 1.0, 20: 1.0})
    for name in ("leader", "other"):
        policy.enter(name)
    policy.observe("leader", leader)
    if change == "the leader diverges":
        policy.end("leader", Status(TrialState.DIVERGED, rungs=leader.rungs))
    policy.spare("other", change == "it is spared")
    verdict = policy.observe("other", Status(rungs={10: 9.0, 20: 9.0}))
    assert verdict == (None if change else Pruned(20, 9.0, 1.0))


def test_a_tie_a_single_value_and_another_rung_prune_nothing():
    assert last_verdict({10: 1.0, 20: 1.0}, {10: 1.0, 20: 1.0}) is None
    assert last_verdict({10: 1.0, 20: 1.0}, {20: 9.0}) is None
    assert last_verdict({10: 1.0, 20: 1.0}, {10: 9.0, 30: 9.0}) is None


def test_trials_that_stand_at_one_score_are_held_to_the_half_unless_a_lower_rate_has_learnt():
    curves = [{10: 0.5, 20: 0.4}, {10: 0.7, 20: 0.7}, {10: 0.7, 20: 0.7}]
    assert last_verdict(*curves) is None
    assert last_verdict(*curves, rates=[1e-3, 1e-4, 1e-5]) is None
    assert last_verdict(*curves, rates=[1e-3, 1e-2, 1e-1]).rung == 20
    assert last_verdict(*({50: curve[10], 60: curve[20]} for curve in curves)).rung == 60


@SAVES
def test_clear_losers_stop_early_and_no_trial_pauses_twice(save):
    simulation = simulate(lambda p, step: p["x"] + 0.01 / step, save)
    results = simulation.run()
    assert results.best.params == {"x": 0}
    assert simulation.steps <= (55 if save else 110)  # of 240
    starts = [one.id for one in simulation.assignments]
    assert max(map(starts.count, starts)) == (2 if save else 1)


@SAVES
@pytest.mark.parametrize("gangs", [1, 3])
def test_a_slow_starter_that_is_last_for_half_of_the_way_wins(save, gangs):
    def loss(params, step):
        return 1 - 0.045 * step if params["x"] == 5 else 0.3 + params["x"] / 100 + 0.1 / step

    simulation = simulate(loss, save, gangs)
    assert simulation.run().best.params == {"x": 5}
    assert simulation.steps < 160


@SAVES
def test_low_rates_that_end_best_win_though_the_early_order_is_the_reverse(save):
    def loss(params, step):
        rate = 0.2 * (1 + params["x"])
        return 0.1 * rate + math.exp(-rate * step)

    assert simulate(loss, save).run().best.params == {"x": 0}


@SAVES
def test_a_trial_comes_back_when_those_that_beat_it_end_worse_than_it_stood(save):
    def loss(params, step):
        return 1.0 if params["x"] == 7 else params["x"] / 100 + 5 * (step == 20)

    assert simulate(loss, save).run().best.params == {"x": 7}
    again = simulate(loss, save)
    assert (again.run().best.params, again.steps) == ({"x": 7}, 0)


@pytest.mark.parametrize("prune", ["auto", "cautious", "moderate", "aggressive"])
def test_trials_that_a_release_pruned_by_a_harsher_rule_of_that_name_are_not_run_again(prune, monkeypatch):
    def loss(params, step):
        return params["x"] + 40 / step + 20 * (step == 20)

    with monkeypatch.context() as patch:
        patch.setitem(RULES, prune, GapRule(pace=0, noise=0))
        assert sum(trial.state == "pruned" for trial in simulate(loss, prune=prune).run().trials) >= 8
    again = simulate(loss, prune=prune)
    assert (again.run().best.params, again.steps) == ({"x": 0}, 0)


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=2, max_size=8),
    st.integers(1, 3),
    st.booleans(),
)
def test_the_best_of_any_straight_lines_wins(tmp_path_factory, lines, gangs, saves):
    def loss(params, step):
        end, slope = lines[params["x"]]
        return end + slope * (20 - step)

    folder, space = tmp_path_factory.mktemp("lines"), {"x": range(len(lines))}
    simulation = simulate(loss, (10, 0) if saves else None, gangs, folder, space=space)
    assert simulation.run().best.score == min(lines)[0]


@pytest.mark.parametrize(
    ("every", "prune", "is_told"),
    [(20, "auto", True), (7, "cautious", True), (5, "auto", False), (20, "none", False)],
)
def test_the_run_says_once_when_the_objective_comes_too_seldom(every, prune, is_told):
    simulation = simulate(lambda p, step: {} if step % every else {"loss": p["x"]}, prune=prune)
    assert simulation.run().best.params == {"x": 0}
    notes = [note for note in simulation.watcher.notes if "`loss` too seldom" in note]
    assert ["trial.should_evaluate" in note for note in notes] == [True] * is_told


@pytest.mark.parametrize(("trials", "completed"), [(2, 2), (9, 2), (10, 1)])
def test_a_small_sweep_completes_its_runner_up(trials, completed):
    results = simulate(lambda p, step: p["x"], space={"x": range(trials)}).run()
    assert sum(trial.state == "completed" for trial in results.trials) == completed


def test_two_trials_do_not_pause_since_neither_can_be_pruned():
    simulation = simulate(lambda p, step: p["x"], space={"x": [0, 1]})
    simulation.run()
    assert len(simulation.assignments) == 2
