"""`sweep replay`, on curve files and on sweep folders."""

import gzip
import itertools
import json
import math
import random
from pathlib import Path
from statistics import fmean, stdev

import pytest

from sweeps import Sweep
from sweeps.core.evaluations import EvaluationPlan
from sweeps.policies.replay import Charges, quality, random_quality, read_tasks, replay
from sweeps.policies.replay.sampling_noise import under_plan
from tests.simulation import Simulation
from tests.support import LOSS, ROOT, refusal, shared, sweep, write

WIDE = ("alexnet_imagenet", "deberta_mnli", "imdb_rnn")
PERFECT = {"winner_kept": 1, "top3_kept": 1, "regret": 0}


def curves(late, setting="hp_other"):
    """The run that ends best is the worst until `late`."""
    rows = (
        f"t,{run},12,{step},20,max,{99 if run == 0 and step >= late else run},{step}"
        for run in range(18)
        for step in range(1, 21)
    )
    return "\n".join([f"task,config_id,{setting},step,max_step,mode,value,cost", *rows])


def test_replay_sees_only_the_past_of_a_curve():
    Path("early.csv.gz").write_bytes(gzip.compress(curves(1).encode()))
    early = replay(Path("early.csv.gz"), 18, 2, "moderate")
    assert 0.1 < early["cost"] < 0.2
    assert early.items() >= PERFECT.items()
    late = write("late.csv", curves(20))
    printed = json.loads(sweep("replay", late, "--draws", 2, "--json").stdout)
    assert (printed["winner_kept"], printed["regret"]) == (0, pytest.approx((99 - 17) / (99 - 9.5)))
    assert replay(late, 18, 1, "none") == {"configs": 18, "cost": 1, **PERFECT, "random": PERFECT}
    assert "Use --configs 18 or fewer" in refusal(replay, late, 19, 1, "auto")
    assert "bad.csv:2: `x` is not a number" in refusal(
        replay, write("bad.csv", curves(1).replace(",99,", ",x,")), 2, 1, "auto"
    )


@pytest.mark.parametrize("can_pause", [True, False])
def test_the_policy_gets_the_settings_of_the_hp_columns(can_pause):
    kept = [
        replay(write("c.csv", curves(12, setting)), 18, 5, "auto", can_pause=can_pause)["winner_kept"]
        for setting in ("hp_other", "hp_warmup_steps")
    ]
    assert kept == [0, 1]


def test_without_pauses_the_trials_that_come_first_run_further():
    file = write("c.csv", curves(1))
    printed = [sweep("replay", file, "--draws", 5, *flags).stdout for flags in ([], ["--no-pause"])]
    paused, stopped = (float(text.partition("the cost was ")[2].partition("%")[0]) for text in printed)
    assert paused < 20 < stopped
    assert "a random subset" in printed[0]


@pytest.mark.parametrize(
    ("pick", "ordered", "regret"),
    [
        (1, [1, 2, 3], 0),
        (1.5, [1, 1.5, 3, 5, 9], 0.25),
        (9, [1, 2, 9], 1),
        (1, [1, 1, 1], 0),
        (2, [1, 1, 2], 1),
        (2, [1, 2, 5, *[math.inf] * 4], 0.25),
        (math.inf, [1, math.inf], 1),
    ],
)
def test_regret(pick, ordered, regret):
    assert quality(pick, ordered)["regret"] == regret


def test_the_random_subset_is_the_mean_over_all_subsets_of_that_share():
    ordered = [1, 2, 2, 4, 7, 8, 9, math.inf]

    def over_all(size):
        each = [quality(min(subset), ordered) for subset in itertools.combinations(ordered, size)]
        return {name: fmean(one[name] for one in each) for name in PERFECT}

    assert random_quality(0.25, ordered) == pytest.approx(over_all(2))
    assert random_quality(0.01, ordered) == pytest.approx(over_all(1))
    between = (over_all(2)["regret"] + over_all(3)["regret"]) / 2
    assert random_quality(2.5 / 8, ordered)["regret"] == pytest.approx(between)


def folder_of(loss, **keys):
    keys = {"trainable": print, "objective": LOSS, "space": {"x": range(6)}, "prune": "none", **keys}
    return Simulation(Sweep(**keys), loss=loss).run().dir


def test_a_sweep_folder_gives_what_a_file_of_its_curves_gives():
    def loss(params, step):
        return math.nan if params["x"] == 5 and step == 20 else params["x"] + (9 - params["x"]) / step

    rows = (f"t,{x},{step},20,min,{loss({'x': x}, step)},{step}" for x in range(6) for step in range(1, 21))
    file = write("c.csv", "\n".join(["task,config_id,step,max_step,mode,value,cost", *rows]))
    outcome = json.loads(sweep("replay", folder_of(loss), "--draws", 9, "--json").stdout)
    assert outcome == replay(file, 6, 9, "auto")
    assert outcome["cost"] < 0.9


def test_a_folder_is_replayed_under_its_own_objective():
    def loss(params, step):
        return -9 if (params["x"], step) == (4, 1) else params["x"]

    folder = folder_of(loss, objective=LOSS | {"at": "best"})
    assert replay(folder, 18, 3, "auto").items() >= (PERFECT | {"configs": 6}).items()


def test_a_folder_with_further_objectives_is_replayed_by_its_score():
    objective = LOSS | {"also": [{"metric": "size", "mode": "min"}]}
    folder = folder_of(lambda params, step: {"loss": params["x"], "size": 1}, objective=objective)
    assert replay(folder, 18, 3, "auto").items() >= (PERFECT | {"configs": 6}).items()


def test_a_folder_whose_curves_are_not_whole_is_refused():
    assert "`--set prune=none`" in refusal(replay, folder_of(None, prune="auto"), 18, 1, "auto")
    Path("empty").mkdir()
    assert "empty is not a sweep folder" in refusal(replay, Path("empty"), 18, 1, "auto")
    assert "evaluate before their end" in refusal(replay, folder_of(None, params={"total": 1}), 18, 1, "auto")


@pytest.mark.heavy
@pytest.mark.parametrize("can_pause", [True, False])
def test_the_default_policy_on_recorded_curves(can_pause):
    targets = dict.fromkeys(WIDE, 0.95) | {
        "nmt_lora_bleu": 0.9,
        "nmt_lora_ppl": 0.9,
        "llama124m_schedules": 0.6,
    }
    found = {
        name: replay(shared(f"data/curves/{name}.csv.gz"), 18, 600, "auto", can_pause=can_pause)
        for name in targets
    }
    assert [name for name, kept in targets.items() if found[name]["top3_kept"] < kept] == []
    assert fmean(one["regret"] for one in found.values()) <= 0.07
    if can_pause:
        assert fmean(one["cost"] for one in found.values()) <= 0.51
        assert fmean(found[name]["cost"] for name in WIDE) <= 0.4


def test_the_default_policy_keeps_the_winner_of_a_real_finetune_whose_curves_stall_early():
    assert replay(ROOT / "examples/minilm_curves.csv", 12, 100, "auto")["winner_kept"] >= 0.9


def flat_curves():
    """Six runs that stand still, far apart."""
    rows = (f"t,{run},{step},20,min,{run + 10},{step}" for run in range(6) for step in range(1, 21))
    return write("flat.csv", "\n".join(["task,config_id,step,max_step,mode,value,cost", *rows]))


def test_what_is_charged_is_also_charged_to_the_whole():
    charges = Charges(evaluation=0.2, save=0.1, start=0.3)
    assert replay(flat_curves(), 6, 3, "none", charges=charges)["cost"] == pytest.approx(1)


def test_evaluations_that_cannot_pay_are_left_out_but_for_the_one_that_is_timed():
    flags = ("--configs", 6, "--draws", 3, "--evaluation", 0.5, "--dev-rows", 200, "--json")
    outcome = json.loads(sweep("replay", flat_curves(), *flags).stdout)
    assert outcome["cost"] == pytest.approx(1 + 0.5 * 128 / 200 / 6 / 1.5)


def test_pauses_are_charged_and_given_up_where_they_do_not_pay():
    def cost(can_pause=True, **charges):
        return replay(flat_curves(), 6, 20, "auto", 0, can_pause, Charges(**charges))["cost"]

    assert cost() < cost(save=0.01) < cost(save=0.1) == cost(can_pause=False)


def test_a_sample_adds_the_noise_of_its_size():
    rows = (f"t,{run},{step},10,max,0.5,{step}" for run in range(400) for step in range(1, 11))
    (runs,), _ = read_tasks(
        write("c.csv", "\n".join(["task,config_id,step,max_step,mode,value,cost", *rows])), 1
    )
    seen = under_plan(runs, EvaluationPlan((20, 50), 100), 500, random.Random(0))
    assert {(*run.end.rungs, run.score) for run in seen} == {(20, 50, 0.5)}
    assert stdev(run.end.rungs[50] for run in seen) == pytest.approx(0.0316, rel=0.1)
    assert fmean(math.hypot(*run.end.errors[50]) for run in seen) == pytest.approx(0.0316, rel=0.1)
