"""What the report says, and what it holds. test_workbench.py handles it in a browser."""

import dataclasses
import json
import re
import sys
from pathlib import Path

import pytest
from optuna.distributions import FloatDistribution

from dashboards.answer import cause, reasons
from dashboards.report import render_report
from dashboards.terminal import duration
from sweeps import Results, Sweep
from sweeps.core.scoring.objective import Objective
from sweeps.core.state import Status
from sweeps.results.history import thinned
from sweeps.results.insights import is_number
from sweeps.results.trial_result import TrialDetails
from tests.simulation import Simulation
from tests.support import LOSS, mlflow_runs, sweep

from . import samples


def visible(page):
    return page[page.index("<body>") : page.index("<dialog")]


def data_of(results):
    return json.loads(re.search(r'id="data">(.*?)</script>', render_report(results))[1])


def test_the_answer_comes_first_and_the_advice_is_for_axes_that_matter():
    text = visible(render_report(samples.grid("grid")))
    assert (
        text.index("ties for the best, with loss 1.1000")
        < text.index("noise is unknown")
        < text.index("<table")
    )
    assert re.findall(r"--set &#39;(.*?)&#39;", text) == [
        "space.lr=[5e-6, 1e-5, 2e-5, 4e-5]",
        "space.width=[50, 100, 200, 300]",
    ]
    assert re.findall(r'<tr><td class="text">(\w+)</td><td class="wraps">([\w ]+)</td>', text) == [
        ("lr", "large"),
        ("width", "small"),
        ("note", "these trials cannot tell"),
    ]


def test_an_axis_that_alone_parts_the_first_two_is_named_and_gets_no_percentage():
    def loss(params, step):
        return params["x"] + 0.1 * (params["lr"] == 2) * (1 if params["x"] % 2 else -1)

    own = Sweep(trainable=print, objective=LOSS, prune="none", space={"lr": [1, 2], "x": list(range(1, 10))})
    section = visible(render_report(Simulation(own, loss=loss).run())).partition("What mattered")[2]
    section = section.partition("</section>")[0]
    assert '>lr</td><td class="wraps">these trials cannot tell</td>' in section
    assert "The winner and the runner-up differ only in lr." in section
    assert "%" not in section


def test_markup_is_escaped_wherever_it_stands():
    page = render_report(samples.with_markup("sim"))
    assert "onerror=alert(1)&gt;</title>" in page
    assert "<img src=x" not in page


def test_a_pruned_trial_has_one_progress_and_plain_words():
    results = samples.search("search")
    pruned = next(trial for trial in results.trials if trial.pruned)

    def said(cut, rungs=(5, 10), **objective):
        verdict = {"rung": 10, "value": 0.4725, "cut": cut}
        trial = dataclasses.replace(
            pruned, progress=0.11, pruned=verdict, details=TrialDetails(Status(rungs=dict.fromkeys(rungs, 1)))
        )
        changed = dataclasses.replace(results, objective=Objective(**LOSS | objective), trials=[trial])
        return reasons(changed)[0].removeprefix("Stopped at 11% of its schedule: ")

    assert said(0.41) == "its loss was 0.4725, and it needed 0.4100 or less to go on."
    assert (
        said(0.5, mode="max", at="best") == "its best loss was 0.4725, and it needed 0.5000 or more to go on."
    )
    assert said(0.47249) == "its loss was 0.4725, and enough other trials were as good."
    assert (
        said(None, (10, 20)) == "earlier on, its loss was 0.4725, which was too far behind the other trials."
    )


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("rank 1 raised KeyError: 'x'\n  OSError: harmless", "rank 1 raised KeyError: 'x'"),
        (
            "rank 0 exited with status 1\n  KeyError: 1\n  [rank0]: torch.OutOfMemoryError: full\n  bye",
            "rank 0 exited with status 1: torch.OutOfMemoryError: full",
        ),
        ("rank 0 exited with status 2\nThe end:\n  raise ValueError(x)", "rank 0 exited with status 2"),
    ],
)
def test_the_cause_of_a_failure_has_the_scripts_exception(error, expected):
    assert cause(error) == expected


def test_times_have_units():
    seconds = [0.0003, 0.04, 0.96, 2.54, 9.96, 59.6, 185, 3599.7, 7800]
    assert list(map(duration, seconds)) == [
        "1 ms",
        "40 ms",
        "1.0 s",
        "2.5 s",
        "10 s",
        "1 min 0 s",
        "3 min 5 s",
        "1 h 0 min",
        "2 h 10 min",
    ]


def test_a_thinned_curve_keeps_its_ends_and_its_spikes():
    steps, values = thinned(dict.fromkeys(range(1, 10001), 1.0) | {4321: 90.0, 77: -3.0}, most=20)
    assert len(steps) <= 20
    assert {(1, 1), (77, -3), (4321, 90), (10_000, 1)} <= set(zip(steps, values, strict=True))
    assert steps == sorted(steps)


class TestLogs:
    def run(self, **keys):
        def print_a_secret(assignment, step):
            Path(assignment.dir, "rank-0.log").write_text("first\n 10%\r100%\r\nusing hunter22\n")

        own = Sweep(trainable=print, objective=LOSS, space={"x": [1]}, **keys)
        return Simulation(own, fault=print_a_secret).run()

    def test_a_long_end_is_cut_by_its_size_in_the_page(self):
        results = self.run()
        (results.best.dir / "log-end.txt").write_text("█" * 5000 + "last", encoding="utf-8")
        log = data_of(results)["trials"][0]["details"]["log"]
        assert (log[0], log[-5:], 1900 < len(log) < 2100) == ("…", "█last", True)

    def test_secrets_that_only_the_run_knew_are_hidden(self):
        results = self.run(env={"MY_TOKEN": "hunter22"})
        assert data_of(results)["trials"][0]["details"]["log"] == "first\n100%\nusing ***"

    @pytest.mark.parametrize(
        ("env", "shown"), [({"MY_TOKEN": "hunter22"}, None), ({}, "first\n100%\nusing hunter22")]
    )
    def test_the_log_of_an_earlier_release_is_shown_unless_its_sweep_had_secrets(self, env, shown):
        results = self.run(env=env)
        (results.best.dir / "log-end.txt").unlink()
        (results.best.dir / "fingerprints.json").unlink()
        assert data_of(results)["trials"][0]["details"]["log"] == shown


def test_several_sweeps_go_to_the_working_folder_and_must_compare():
    samples.grid("old")
    samples.grid("new", -0.5)
    assert sweep("report", "old", "new").stdout == "Wrote report.html.\n"
    text = visible(Path("report.html").read_text())
    assert 'To find out within its own sweep: <code class="command">sweep confirm new</code>' in text.replace(
        f"{Path.cwd()}/", ""
    )
    assert len(data_of(Results.load("old", "new"))["trials"]) == 36
    samples.grid("other", objective={"metric": "size", "mode": "min"})
    refused = sweep("report", "old", "other")
    assert (refused.returncode, "their scores do not compare" in refused.stderr) == (2, True)


def test_the_parent_run_gets_the_report_and_the_experiment_its_views_without_the_cli():
    own = Sweep(trainable=print, objective=LOSS, space={"x": [1, 2]})
    client, parent, _ = mlflow_runs(Simulation(own).run_mirrored())
    page = Path(client.download_artifacts(parent.info.run_id, "report.html", ".")).read_text()
    assert "x=1 wins" in page
    tags = client.get_experiment(parent.info.experiment_id).tags
    view = json.loads(next(tags[key] for key in tags if key.endswith("-ranking")))
    assert view["selectedColumns"] == ["metrics.`sweep/score`", "params.`x`", "tags.`state`"]


def test_any_name_of_a_metric_is_read_back():
    names = ["loss", "准确率", "🙂", "file-\udcff"]
    results = Simulation(
        Sweep(trainable=print, objective=LOSS, space={"x": [1]}), loss=lambda *_: dict.fromkeys(names, 0.1)
    ).run()
    assert list(results.best.curves) == names


@pytest.mark.parametrize(
    "space",
    [
        {"x": {"min": 0.5, "max": 2.5}},
        {"x": {"values": [1, 2.5, "auto", None, [1, 2], {"a": 1}]}},
        {"x": FloatDistribution(1e-3, 1, log=True), "y": {"choice": [0, 1], "when": "x > 0.03"}},
        {"x": [1, 2, 3], "seed": [1, 2]},
        {"x": {"int": [-3, 3]}, "y": [True, False]},
        lambda trial: {"x": trial.suggest_float("x", 1, 2)},
    ],
)
def test_any_kind_of_axis_and_the_largest_float_make_a_report(space):
    def metrics(params, step):
        return {"loss": params["x"] if is_number(params["x"]) else 9, "best_so_far": sys.float_info.max}

    keys = {"search": {"sampler": "random", "trials": 6}, "params": {"total": 2}, "space": space}
    data = data_of(Simulation(Sweep(trainable=print, objective=LOSS, **keys), loss=metrics).run())
    assert (len(data["trials"]), data["axes"][0]["name"]) == (6, "x")
    assert dict(data["trials"][0]["details"]["series"])["best_so_far"][1] == [sys.float_info.max] * 2
