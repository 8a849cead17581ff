"""A pruned trial's chance of winning, the few that are worth finishing, and what that would cost."""

import json
import math
from pathlib import Path

import pytest

from dashboards.ranking import print_ranking
from dashboards.report import render_report
from sweeps import Results, Sweep
from sweeps.core.scoring.objective import Objective
from sweeps.core.scoring.outlook import chance_of_winning, standard_gap, worth_finishing
from sweeps.core.state import Checkpoint, Pruned, Status, TrialState
from sweeps.results.trial_result import trial_result
from sweeps.store.checkpoints import checkpoint_key
from sweeps.store.folder import SweepFolder
from sweeps.store.manifest import Source
from tests.simulation import Simulation
from tests.support import LOSS

LOWEST = Objective("loss", "min")


def winner(score=1.0, rungs=None, **fields):
    return Status(TrialState.COMPLETED, score, rungs=rungs or {40: 1.5, 50: 1.2}, **fields)


def pruned(rungs, **fields):
    return Status(TrialState.PRUNED, rungs=rungs, **{"pruned": Pruned(max(rungs), 0, None)} | fields)


def gap(status, best=None, objective=LOWEST):
    return pytest.approx(math.sinh(standard_gap(status, best or winner(), objective)))


def test_a_gap_is_measured_in_how_far_the_trial_may_yet_move():
    assert gap(pruned({40: 2.0, 50: 2.0})) == 1 / 0.2  # as far as the winner did
    assert gap(pruned({40: 2.1, 50: 2.0})) == 1 / (0.2 + 0.5)  # and at its own pace
    assert gap(pruned({40: 1.7, 50: 2.0})) == 1 / (0.2 + 0.3)  # and by its setback
    assert gap(pruned({40: 2.0, 50: 2.0}), winner(rungs={40: 1.1, 50: 1.2})) == 1 / (0.2 + 0.1)
    assert gap(pruned({50: 2.0})) == 1 / (0.2 + 0.2)  # with no pace of its own, the winner's
    assert gap(pruned({40: 0.9, 50: 0.9})) == -0.1 / 0.2
    assert gap(pruned({40: 0.5, 50: 0.5}), winner(0.9, {50: 0.8}), Objective("f1", "max")) == 0.4 / 0.1


def test_the_chance_falls_with_the_gap_in_any_unit():
    for unit in (1, 1e-9, 1e200):
        best = winner(unit, {50: 1.2 * unit})
        trials = (pruned({40: loss * unit, 50: loss * unit}) for loss in (1, 1.2, 2))
        found = [chance_of_winning(one, best, LOWEST) for one in trials]
        assert found == pytest.approx([0.0660, 0.0286, 0.00109], rel=0.01)


def test_flat_curves_leave_no_chance_but_in_a_tie():
    trials = (pruned({40: loss, 50: loss}) for loss in (1.0, 1.001, 1e308))
    found = [chance_of_winning(one, winner(rungs={50: 1.0}), LOWEST) for one in trials]
    assert found == pytest.approx([0.066, 0, 0], abs=0.001)


def test_a_score_on_a_sample_is_held_against_the_winners_on_that_sample():
    best = winner(99.0, sample_rows=128, sample_score=1.0, errors={50: [0.0, 0.4]})
    assert gap(pruned({40: 2.0, 50: 2.0}, sample_rows=128), best) == 1 / 0.2
    assert gap(pruned({40: 2.0, 50: 2.0}, sample_rows=128, errors={50: [0.3, 0.0]}), best) == 1 / (0.2 + 0.5)
    assert gap(pruned({40: 100.0, 50: 100.0}), best) == 1 / 0.2  # on the whole set, like the winner's score
    on_other_rows = pruned({40: 7.0, 50: 7.0}, sample_rows=64, pruned=Pruned(50, 7.0, 6.0))
    assert gap(on_other_rows, best) == 1 / 0.2


def test_the_likeliest_five_are_named_and_no_hopeless_one():
    trials = {loss: pruned({40: loss, 50: loss}) for loss in (9.0, 1.2, 1.19, 1.18, 1.17, 1.16, 1.15)}
    assert list(worth_finishing(trials, winner(), LOWEST)) == [1.15, 1.16, 1.17, 1.18, 1.19]
    assert list(worth_finishing({key: trials[key] for key in (9.0, 1.2)}, winner(), LOWEST)) == [1.2]
    assert worth_finishing(trials, None, LOWEST) == {}


def test_one_in_its_warm_up_is_named_and_one_that_the_user_stopped_is_not():
    trials = {"warming": pruned({50: 99.0}, protected=[50]), "stopped": pruned({50: 0.1}, pruned=None)}
    assert list(worth_finishing(trials, winner(), LOWEST)) == ["warming"]


def test_one_that_breaks_a_requirement_is_never_named():
    metrics = {
        "breaks": {"ms": 30},
        "breaks on the sample": {"sample/ms": 30},
        "meets it on the whole set": {"ms": 10, "sample/ms": 30},
        "not measured": {},
    }
    trials = {name: pruned({40: 1.0, 50: 1.0}, metrics=own) for name, own in metrics.items()}
    named = worth_finishing(trials, winner(), Objective("loss", "min", require=("ms < 20",)))
    assert list(named) == ["meets it on the whole set", "not measured"]


def run(floors):
    """The loss falls in a straight line by 0.1, to its floor."""
    sweep = Sweep(trainable=print, objective=LOSS, space={"x": floors})
    Simulation(sweep, loss=lambda params, step: params["x"] + (20 - step) / 200).run()
    return Results.load("sim")


def test_the_results_the_terminal_and_the_report_give_the_chance_and_the_cost(capsys):
    results = run([1.0, 1.001, 1.09, 5.0])
    (trial,) = results.could_still_win
    assert (trial.name, trial.chance_of_winning) == ("x=1.09", pytest.approx(0.026, abs=0.001))
    assert trial in results.trials
    printed = json.loads(json.dumps(results.to_json()))
    assert printed["could_still_win"] == [trial.id]
    chances = {one["name"]: one["chance_of_winning"] for one in printed["trials"]}
    assert chances == {
        "x=1": None,
        "x=1.001": None,
        "x=1.09": trial.chance_of_winning,
        "x=5": pytest.approx(0, abs=0.001),
    }
    object.__setattr__(trial, "seconds_to_finish", 185)  # a simulated trial takes no time
    print_ranking(results)
    sentence = (
        f"1 pruned trial could still have won: x=1.09 ({trial.id}, 3% chance, 3 min 5 s to finish). "
        "To run it to the end:"
    )
    assert f"{sentence}\n  sweep finish sim\n" in capsys.readouterr().out
    assert f'{sentence} <code class="command">sweep finish sim</code>' in render_report(results)


def test_a_run_says_so_when_none_is_worth_finishing(capsys):
    results = run([1.0, 1.001, 5.0])
    print_ranking(results)
    sentence = "No pruned trial is worth finishing: the best chance of winning is under 1%."
    assert (sentence in capsys.readouterr().out, sentence in render_report(results)) == (True, True)


def test_finishing_costs_the_rest_of_the_schedule_only_where_the_checkpoint_was_kept():
    manifest, folder = run([1.0]).details.manifest, SweepFolder("sim")
    listed = manifest.trials[0]

    def seconds(**fields):
        status = pruned({50: 2.0}, **{"pace": 100.0, "progress": 0.5, "step": 10} | fields)
        return trial_result(folder, manifest, listed, status).seconds_to_finish

    (kept := Path("sim/trials", checkpoint_key(listed["id"], 4))).mkdir(parents=True)
    (kept / "weights").write_text("kept")
    assert [seconds(checkpoint=Checkpoint(step, step)) for step in (4, 10)] == [80, 100]
    assert (seconds(), seconds(pace=None)) == (100, None)
    manifest.source = Source(checkpoints="s3://bucket")
    assert seconds(checkpoint=Checkpoint(4, 4)) == 100
