"""Under `at: best`, each ranking shows the step that gave the score."""

import re

import pytest

from dashboards.ranking import print_csv, print_ranking
from dashboards.report import render_report
from sweeps import Results, Sweep
from tests.simulation import Simulation
from tests.support import LOSS, mlflow_runs


def simulation(at):
    sweep = Sweep(trainable=print, objective=LOSS | {"at": at}, space={"x": [7, 13]}, prune="none")
    return Simulation(sweep, loss=lambda p, step: p["x"] / 2 + abs(step - p["x"]))


@pytest.mark.parametrize("at", ["best", "last"])
def test_the_terminal_the_csv_and_the_report(at, capsys):
    results, is_shown = simulation(at).run(), at == "best"
    assert [trial["score_step"] for trial in results.to_json()["trials"]] == (
        [7, 13] if is_shown else [20, 20]
    )
    print_ranking(results)
    printed, page = capsys.readouterr().out, render_report(results)
    assert bool(re.search(r"6\.50* +13 +completed", printed)) == is_shown
    assert ("loss 3.5000 at step 7 (trial" in printed, "loss 3.5000 at step 7</h1>" in page) == (
        is_shown,
        is_shown,
    )
    assert ('6.5000</td><td data-order="0 13">13</td>' in page, "at step</th>" in page) == (
        is_shown,
        is_shown,
    )
    print_csv(results)
    header, first, _ = capsys.readouterr().out.splitlines()
    assert (header.endswith(",score_step"), first.endswith(",7")) == (is_shown, is_shown)


def test_a_folder_of_an_earlier_format_has_it_from_its_curves():
    journal = (made := simulation("best")).folder.journal
    made.run()
    text, count = re.subn(r'"score_step": ?\w+,', "", journal.read_text())
    journal.write_text(text.replace('"data":{},', ""))
    assert (count > 0, [trial.score_step for trial in Results.load("sim").trials]) == (True, [7, 13])


def test_mlflow():
    results = simulation("best").run_mirrored()
    assert mlflow_runs(results)[2][results.best.id].data.metrics["sweep/score_step"] == 7
