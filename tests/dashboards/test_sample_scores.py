"""A score on a sample of the dev rows is marked wherever it is shown, and is compared only with its like."""

import csv
import dataclasses
import io
import json
import re

import pytest
from rich.console import Console

from dashboards.answer import reasons
from dashboards.progress import live_view
from dashboards.ranking import print_csv, print_ranking
from dashboards.report import render_report
from sweeps import Results
from sweeps.core.evaluations import Sample
from sweeps.core.scoring.curve import Report
from sweeps.results.effects import _curve, _places
from sweeps.tracking.views import links
from tests.simulation import Simulation
from tests.support import mlflow_runs

from . import samples
from .test_report import data_of, visible

NOTE = "A score with ~ is on a sample of 128 dev rows."


@pytest.fixture
def results():
    return samples.on_a_sample("sampled")


def test_the_terminal_marks_it(results, capsys):
    print_ranking(results)
    printed, last = capsys.readouterr().out, results.trials[-1]
    assert re.search(r" 1 +1\.0000 +completed.* 8 +\(~-91\.9200\) +pruned at 20%", printed, re.DOTALL)
    assert NOTE in printed
    assert str(last) == f"{last.id} x=8: pruned at 20%, score -91.92 on a sample of 128 dev rows"
    assert str(results.best).endswith("x=1: completed, score 1")
    assert "its loss was -91.9200 on a sample of 128 dev rows, and it needed -9" in reasons(results)[-1]
    console = Console(width=80, record=True, file=io.StringIO())
    console.print(live_view(results, [results.best, dataclasses.replace(last, state="running")], 2, 1))
    shown = console.export_text()
    assert [part in shown for part in ("loss ~-91.9200", "loss 1.0000", NOTE)] == [True] * 3


def test_the_json_the_tables_and_the_study_give_the_rows(results, capsys):
    rows = [0] * 4 + [128] * 4
    assert [one["sample_rows"] for one in results.to_json()["trials"]] == rows
    assert list(results.to_pandas()["sample_rows"]) == rows
    print_csv(results)
    last = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))[-1]
    assert [last[name] for name in ("loss", "sample/loss", "sample_rows")] == ["", "-91.92", "128"]
    assert [one.user_attrs["sample_rows"] for one in results.study.trials] == [128] * 8


def test_a_sweep_without_a_sample_has_no_word_of_one(capsys):
    whole = samples.grid("whole", prune="auto")
    print_ranking(whole)
    print_csv(whole)
    shown = capsys.readouterr().out + visible(render_report(whole))
    assert ("pruned at" in shown, re.findall("~|sample_rows|dev rows", shown)) == (True, [])


def test_a_curve_has_the_values_of_one_sample(results, monkeypatch):
    reports = [
        Report(step, 10, {"sample/loss": step, "lr": 1}, sample=Sample(rows))
        for step, rows in ((1, 128), (2, 64))
    ]
    monkeypatch.setattr("sweeps.store.trial_folder.TrialFolder.read_reports", lambda _: (reports, 0))
    assert results.best.curves == {"sample/loss": [(1, 1)], "lr": [(1, 1), (2, 1)]}


def test_the_report_keeps_each_sample_and_the_whole_set_apart(results):
    samples.on_a_sample("other", rows=64, offset=50, values=[1.5, 2.5, 3.5, 20, 30, 40])
    both = Results.load("sampled", "other")
    data, page = data_of(both), visible(render_report(both))
    assert data["samples"] == ["loss, sample of 128", "loss, sample of 64"]
    assert [
        {name: values[-1] for name, (_, values) in one["details"]["series"]} for one in data["trials"][:2]
    ] == [
        {"loss, sample of 128": -99, "loss": 1},
        {"loss, sample of 64": 51.5, "loss": 1.5},
    ]
    assert "A score with ~ is on a sample of 64 or 128 dev rows." in page
    cells = re.findall(r'data-order="(\S+) \S+">\(~(-?)\d', page)
    assert len(set(cells)) == len(dict(cells)) == 2  # each sample is sorted as a group of its own
    assert (both.best.name, both.could_still_win) == ("x=1", [])


def test_effects_place_a_trial_among_those_with_scores_on_the_same_rows(results):
    def changed(trial, **fields):
        status = dataclasses.replace(trial.details.status, **fields)
        return dataclasses.replace(trial, details=dataclasses.replace(trial.details, status=status))

    best, second, *_, last = results.trials
    trials = [
        changed(best, rungs={10: -99}),
        changed(second, rungs={10: -98}),
        changed(last, rungs={90: -92}),  # behind both, between their rung and their end
        changed(last, rungs={90: -500}, sample_rows=64),
    ]
    places = _places([_curve(one, results.objective) for one in trials])
    assert list(places) == pytest.approx([0.5 / 3, 1.5 / 3, 2.5 / 3, 0.5])


def test_mlflow_has_it_under_a_name_of_its_own():
    results = samples.on_a_sample("sampled", run=Simulation.run_mirrored)
    client, parent, runs = mlflow_runs(results)
    best, last = (runs[results.trials[place].id].data for place in (0, -1))
    assert (last.tags["sample_rows"], set(last.metrics)) == ("128", {"sample/loss", "sweep/progress"})
    assert [best.metrics[name] for name in ("loss", "sample/loss", "sweep/score")] == [1, -99, 1]
    assert "metric=%22sample%2Floss%22" in links(Results.load("sampled"), "http://127.0.0.1")
    tags = client.get_experiment(parent.info.experiment_id).tags
    columns = json.loads(next(tags[key] for key in tags if key.endswith("-pruned")))["selectedColumns"]
    assert (columns[0], columns[-1]) == ("metrics.`sample/loss`", "tags.`sample_rows`")
