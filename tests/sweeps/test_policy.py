"""Pause and promote, budgets, shared prefixes and `parallel: auto`, with simulated gangs."""

import itertools
import json
import math
import random
import tempfile
import time

import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeps import Sweep
from sweeps.core.hardware import Hardware
from sweeps.core.messages import Ended
from sweeps.driver.auto_layout import AutoLayout
from sweeps.policies.gap_pruner import GapPruner
from sweeps.store.checkpoints import checkpoint_key
from tests.simulation import Simulation
from tests.support import LOSS


def train(trial): ...


def grid(count=18, **keys):
    return Sweep(**{"trainable": train, "objective": LOSS, "space": {"x": range(count)}, **keys})


def built_in(**keys):
    params = {"model": {"layers": 4, "hidden": 64, "heads": 4}, "data": "generated", "steps": 20}
    return Sweep(
        **{
            "trainable": "pair_classification",
            "objective": LOSS,
            **keys,
            "params": params | keys.get("params", {}),
        }
    )


def test_each_level_trains_less_than_the_one_before_and_all_keep_a_plain_winner():
    steps = []
    for level in ("none", "cautious", "auto", "moderate", "aggressive"):
        simulation = Simulation(grid(prune=level), level, loss=lambda p, step: p["x"] + 20 / step**0.5)
        assert simulation.run().best.params == {"x": 0}
        steps.append(simulation.steps)
    assert steps == sorted(set(steps), reverse=True)


@pytest.mark.parametrize("gangs", [2, 5, 18])
@pytest.mark.parametrize(("prune", "share"), [("auto", 0.7), ("moderate", 0.55)])
def test_many_gangs_never_idle_and_still_prune_with_unequal_budgets(gangs, prune, share):
    space = {"x": range(9), "total": [20, 100]}
    simulation = Simulation(
        grid(space=space, prune=prune), gangs=gangs, loss=lambda p, step: p["x"] + p["total"] / step
    )
    assert simulation.run().best.params["x"] == 0
    assert (simulation.idled, simulation.steps < share * 9 * 120) == (False, True)


def test_tpe_pauses_too_and_learns_from_one_cohort_to_the_next():
    keys = {"space": {"x": {"uniform": [0, 10]}}, "search": {"sampler": "tpe", "trials": 48}}
    simulation = Simulation(grid(**keys), gangs=2)
    results = simulation.run()
    drawn = list({one.id: one.params["x"] for one in simulation.assignments}.values())
    assert (len(drawn), results.best.params["x"]) == (48, min(drawn))
    assert len(simulation.assignments) > 48
    assert sum(drawn[-12:]) < sum(drawn[:12]) / 2


@pytest.mark.parametrize(
    ("keys", "save", "note"),
    [
        ({}, None, ""),
        ({"checkpoint": {"max_disk": 15}}, (10, 0), "would not fit"),
        ({}, (10, 60), "too long to pay"),
    ],
)
def test_trials_are_stopped_when_they_cannot_pause_or_it_would_not_pay(keys, save, note):
    simulation = Simulation(grid(**keys), save=save)
    results = simulation.run()
    assert len(simulation.assignments) <= 19  # the first save is what shows its cost
    assert (results.best.params, note in " ".join(simulation.watcher.notes)) == ({"x": 0}, True)
    assert simulation.steps < 0.6 * 18 * 20


def test_dropping_a_checkpoint_spares_the_one_that_the_ranks_are_writing():
    def begin_a_later_save(assignment, step):
        simulation.store.local(checkpoint_key(assignment.id, 99)).mkdir(parents=True, exist_ok=True)

    simulation = Simulation(grid(space={"x": [0]}, checkpoint={"max_disk": 3}), fault=begin_a_later_save)
    best = simulation.run().best
    assert simulation.store.names(f"{best.id}/checkpoints") == ["step-99"]


@pytest.mark.parametrize("prune", ["auto", "moderate"])
def test_a_pruned_trial_is_run_to_its_end_when_all_the_leaders_diverge(prune):
    results = Simulation(
        grid(prune=prune), loss=lambda p, step: math.nan if p["x"] < 3 and step > 15 else p["x"]
    ).run()
    assert results.best.params == {"x": 3}


def test_a_budget_ends_the_sweep_with_a_completed_trial(monkeypatch):
    simulation = Simulation(grid(60, params={"total": 100}, budget={"time": 500}, limits={"grace": 1}))
    began = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: began + simulation.steps)
    monkeypatch.setattr(time, "time", lambda: simulation.steps)
    results = simulation.run()
    assert simulation.steps < 500
    assert results.best.params["x"] < 3
    assert "The budget is used up" in simulation.watcher.notes[-1]


def test_device_hours_count_over_all_runs(monkeypatch):
    clock = itertools.count(time.monotonic(), 0.3)
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    keys = {"budget": {"device_hours": 0.05}, "prune": "none"}
    first = Simulation(grid(40, **keys)).run()
    assert 140 < sum(trial.seconds for trial in first.trials) <= 180
    again = Simulation(grid(40, **keys))
    again.run()
    assert again.steps < 5


MOVES = {
    "pending": {"running", "pruned"},
    "running": {"pending", "paused", "completed", "pruned", "diverged", "failed"},
    "paused": {"running", "pruned"},
}


@settings(max_examples=15)
@given(
    st.integers(1, 9),
    st.integers(1, 4),
    st.lists(st.integers(0, 40), max_size=3),
    st.integers(0, 99),
)
def test_whatever_fails_and_whenever_the_driver_dies_each_trial_ends_once(count, gangs, deaths, seed):
    generator = random.Random(seed)

    def fault(assignment, step):
        return Ended(error=f"broken {assignment.id}") if step > 2 and generator.random() < 0.03 else None

    ended = {}
    with tempfile.TemporaryDirectory() as folder:
        for turns in (*deaths, None):
            simulation = Simulation(
                grid(count, limits={"retries": 99}), folder, gangs, fault=fault, seed=count
            )
            results = simulation.run(turns)
            assert not ended.keys() & {one.id for one in simulation.assignments}
            for states in simulation.watcher.states.values():
                assert all(after in MOVES[before] for before, after in itertools.pairwise(states))
            assert all(
                ended.setdefault(one.id, one.state) == one.state for one in results.trials if one.is_finished
            )
        assert (len(ended), results.best.score) == (count, 0.05)
        lines = (results.best.dir / "metrics.jsonl").read_text().splitlines()
        assert [json.loads(line)["step"] for line in lines] == list(range(1, 21))


@pytest.mark.parametrize("gangs", [1, 3])
@pytest.mark.parametrize(
    ("params", "steps"),
    [
        ({"schedule": "wsd", "warmup_steps": 5}, 88),
        ({"schedule": "constant"}, 82),
        ({"schedule": "linear"}, 160),
        ({"schedule": "wsd", "warmup_fraction": 0.1}, 160),
    ],
)
def test_a_common_start_is_trained_once_and_only_where_the_schedule_has_one(gangs, params, steps):
    simulation = Simulation(
        built_in(params=params, space={"steps": [50, 80, 30]}, prune="none"),
        gangs=gangs,
        loss=lambda p, step: 1 / step,
    )
    assert [trial.score for trial in simulation.run().trials] == [1 / 80, 1 / 50, 1 / 30]
    assert simulation.steps == steps


def test_a_plan_says_what_sharing_saves_or_would_save():
    def note(**params):
        return built_in(params=params | {"steps": None}, space={"epochs": [3, 5, 8]}).plan()["notes"][-1]

    assert "once: 8.8 epochs in place of 16" in note(schedule="wsd")
    assert note().startswith("With `schedule: wsd`")
    assert "8.8 epochs in place of 16" in note()


def test_out_of_memory_halves_the_micro_batch_then_widens_and_later_trials_start_there():
    def fault(assignment, step):
        is_small = assignment.layout["tensor"] > 1 and assignment.params.get("micro_batch_size") == 1
        return None if is_small else Ended(error="CUDA out of memory", fault="memory")

    keys = {
        "parallel": "auto",
        "space": {"lr": [0.1, 0.2]},
        "params": {"batch_size": 4, "max_length": 32},
        "prune": "none",
    }
    simulation = Simulation(
        built_in(**keys), hardware=Hardware(({"CPU": 2},)), fault=fault, loss=lambda p, step: 1
    )
    results = simulation.run()
    tried = [
        (one.layout["tensor"], one.params.get("micro_batch_size"), one.params["batch_size"])
        for one in simulation.assignments
    ]
    assert tried[:3] == [(1, None, 4), (1, 2, 4), (1, 1, 4)]
    assert tried[-2:] == [(2, 1, 4)] * 2
    assert [(trial.state, trial.layout["tensor"]) for trial in results.trials] == [("completed", 2)] * 2


def test_auto_takes_the_narrowest_layout_that_fits_and_lets_a_probe_decide_between_equals():
    model = {"model": {"layers": 48, "hidden": 4096, "heads": 64, "family": "megatron-bert"}}
    plan = built_in(params=model, parallel="auto", space={"lr": [0.1, 0.2, 0.3]})._plan(
        Hardware(({"CPU": 8, "GPU": 8},)), None, True
    )
    assert [
        AutoLayout(plan, memory).choose(plan.example).layout.ranks for memory in (400e9, 120e9, 80e9)
    ] == [
        1,
        2,
        4,
    ]
    assert AutoLayout(plan, 1e9).choose(plan.example) is None
    auto_layout = AutoLayout(plan, 120e9)
    first, second, *_ = (fit.layout for fit in auto_layout.contenders(plan.example))
    auto_layout.note_pace(first, 100)
    auto_layout.note_pace(second, 90)
    assert auto_layout.choose(plan.example).layout == second


@pytest.mark.parametrize(("share", "ranks"), [(1, 1), (0.5, 1), (0.25, 2)])
def test_auto_counts_the_share_of_a_device_that_one_rank_gets(share, ranks):
    model = {"model": {"layers": 48, "hidden": 4096, "heads": 64, "family": "megatron-bert"}}
    sweep = built_in(params=model, parallel="auto", resources={"devices_per_rank": share})
    plan = sweep._plan(Hardware(({"CPU": 8, "GPU": 8},)), None, True)
    assert AutoLayout(plan, 500e9).choose(plan.example).layout.ranks == ranks


@pytest.mark.parametrize("save", [(10, 0), None])
def test_only_the_optuna_pruners_answer_prunes_a_trial_whether_or_not_it_can_pause(save, monkeypatch):
    def states(folder):
        return {trial.state for trial in Simulation(grid(6), folder, save=save).run().trials}

    assert issubclass(GapPruner, optuna.pruners.BasePruner)
    assert "pruned" in states("asked")
    monkeypatch.setattr(GapPruner, "prune", lambda pruner, study, trial: False)
    assert states("overruled") == {"completed"}
