"""The arithmetic behind the figures of the races, and a few draws of the simulated race over repeats."""

import pytest

from benchmarks import race_tables, racing, racing_curves
from benchmarks.gang_time import steps_and_evaluations
from benchmarks.race_tables import ASHA, LOOP, Entry
from sweeps.core.scoring.curve import Report


def run(seconds, *scores):
    """A trial with no score was pruned half way."""
    trials = [
        {"point": [number], "steps": 10 if score else 5, "total": 10, "score": score}
        for number, score in enumerate(scores)
    ]
    return {"seconds": seconds, "trials": trials, "gang_time": {"steps": 3, "rest": 1}}


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
def test_a_way_is_timed_against_both_peers_and_its_picks_are_held_to_the_seed_noise(mode, sign, capsys):
    entries = []
    for seed, (loop, scores) in enumerate([(100, (1.0, 1.1, 3)), (140, (1.2, 1.5, 3))]):
        grid = run(loop, *(sign * score for score in scores))
        runs = {LOOP: grid, ASHA: run(60, sign, None, None), "ours": run(40, None, sign, None)}
        entries += [Entry(way, seed, one, grid, mode) for way, one in runs.items()]
    race_tables.print_all(entries)
    lines = capsys.readouterr().out.replace("-1.", "1.").splitlines()
    assert "| 0 | ours | 40 | 2.50 | 1.50 | 67% | 2 | 1.1000 | 0.1000 |" in lines
    assert "| ours | 40 | 3.00 | 1.50 | 67% | 2, 2 | 1.3000 | 0.2000 | 0.1414 | yes, no |" in lines
    assert "| 1 | ours | 3 s, 75% | 1 s, 25% |" in lines


@pytest.mark.parametrize("is_timed", [True, False], ids=["built-in", "script"])
def test_a_pause_counts_neither_as_steps_nor_as_an_evaluation(is_timed):
    """A step takes 1 s and an evaluation 3 s."""
    marks = [(2, 2, {}), (4, 4, {}), (5, 8, {"sample/f1": 0}), (7, 105, {"f1": 0}), (10, 111, {"f1": 0})]
    reports = [
        Report(step, 10, metrics | ({"train_seconds": step} if is_timed else {}), time=time)
        for step, time, metrics in marks
    ]
    assert steps_and_evaluations(reports, [0, 100], "f1") == (10, 9)


def test_a_race_costs_under_half_of_the_grid_and_picks_as_well_as_three_repeats_of_everything():
    means = racing.means(
        [racing.one_draw(shape, gap, seed=0) for shape in racing.SHAPES for gap in racing.GAPS]
    )
    assert means["cost"] <= 0.5 and means["regret"] <= means["regret of three repeats"]
    assert min(means["a mean's interval covers"], means["all margins' intervals cover"]) > 0.9


def test_a_race_on_recorded_curves_costs_under_half_of_the_grid_and_picks_a_winner_as_good():
    means = racing.means([racing_curves.one_draw(racing_curves.MINILM, seed) for seed in range(3)])
    assert means["cost"] <= 0.5 and means["regret"] < 0.05
