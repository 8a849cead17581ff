"""The report under real keys and a real pointer, in Chromium and Firefox: as a file, and as a live page."""

import contextlib
import math
import re
import subprocess
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from tests.browser import Report, chromium, firefox
from tests.simulation import Simulation
from tests.support import LOSS, SWEEP, started, wait_until, write

from . import samples

pytestmark = pytest.mark.heavy

MODELS = [
    f"/data/checkpoints/google-bert/bert-{kind}" for kind in ("base-cased", "base-uncased", "large-cased")
]


@pytest.fixture(scope="module", params=[chromium, firefox], ids=["chromium", "firefox"])
def browser(request):
    with request.param() as launched:
        yield launched


@pytest.fixture
def opened(browser):
    reports = []

    def open(shown):
        reports.append(Report(browser, shown if isinstance(shown, str) else Sweep().report(shown.dir), 1280))
        return reports[-1]

    yield open
    for report in reports:
        report.page.close()
        assert report.troubles == []


def rates(loss=lambda params, step: 1 / 3 + params["lr"] + 1 / step):
    keys = {"search": {"sampler": "random", "trials": 12}, "prune": "none", "objective": LOSS}
    return Simulation(
        Sweep(trainable=print, space={"lr": {"loguniform": [1e-5, 1]}}, **keys), loss=loss
    ).run()


def test_digits_are_typed_into_a_filter_and_a_trial_that_is_shown_at_its_bound_stays(opened):
    report, keyboard = (report := opened(rates())), report.page.keyboard
    for name in ("lr", "loss"):
        for shown in report.column(name)[5:9]:
            report.type(report.dropdown(name).get_by_label("from"), shown)
            keyboard.press("Tab")
            keyboard.press("Control+a")
            keyboard.type(shown)
            assert set(report.column(name)) == {shown}
            report.page.locator("#status button").click()


def test_the_page_is_worked_by_keyboard_alone(opened):
    report, keyboard = (report := opened(results := samples.grid("sim"))), report.page.keyboard

    def tab_to(selector, key=None):
        for _ in range(200):
            keyboard.press("Tab")
            if report.page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return key and (keyboard.press(key), report.settle())
        raise AssertionError(f"Tab never reaches {selector}")

    tab_to("summary[title=width]", "Enter")
    tab_to("details[open] input", "Space")
    keyboard.press("Escape")
    assert (set(report.column("width")), report.page.locator("details[open]").count()) == ({"100"}, 0)
    tab_to("#status button", "Enter")
    assert len(report.column("width")) == len(results.trials)
    tab_to("#ranking th[title=loss] *", "Enter")
    tab_to("#ranking tbody input", "Space")
    assert report.texts("#status button") == ["✕ 1 selected"]
    for opener in ("#ranking tbody button", "#heat button"):
        tab_to(opener, "Enter")
        assert report.texts("dialog[open] h2") == [f"Trial {results.best.id}: the winner"]
        keyboard.press("Escape")


def test_the_middle_of_a_curve_shows_that_steps_value(opened):
    results = Simulation(Sweep(trainable=print, objective=LOSS), loss=lambda params, step: 21.0 - step).run()
    report = opened(results)
    box, (low, high) = report.area("#curves"), report.plots("#curves")[0]["layout"]["yaxis"]["range"]
    x, y = box["x"] + box["width"] * 0.5 / 1.01, box["y"] + box["height"] * (high - 11) / (high - low)
    report.page.mouse.move(x, y, steps=3)
    report.page.locator("#curves .hovertext", has_text="11 at step 10").wait_for()


def test_a_zoomed_plot_has_ticks_and_a_double_click_undoes_it(opened):
    report = opened(rates())
    whole = report.texts("#scores .xtick")
    report.zoom("#scores", 0.44, 0.52)
    ticks = [text.replace("\N{MINUS SIGN}", "-") for text in report.texts("#scores .xtick")]
    assert len(ticks) >= 2 and math.log10(float(ticks[-1]) / float(ticks[0])) < 1
    box = report.area("#scores")
    report.page.mouse.dblclick(box["x"] + 20, box["y"] + 20)
    wait_until(lambda: report.texts("#scores .xtick") == whole, 20)


def test_long_names_show_the_part_that_differs_and_a_lost_training_loss_is_flagged(opened):
    def metrics(params, step):
        is_lost = "large" in params["model"] and params["lr"] == 2 and step > 7
        return {"train/loss": math.nan if is_lost else 1, "eval/accuracy": step + len(params["model"])}

    keys = {"objective": {"metric": "eval/accuracy", "mode": "max"}, "prune": "none"}
    results = Simulation(
        Sweep(trainable=print, space={"model": MODELS, "lr": [1, 2]}, **keys), loss=metrics
    ).run()
    report = opened(results)
    report.area("#parallel")
    assert sorted(set(report.column("model"))) == ["…base-cased", "…base-uncased", "…large-cased"]
    for selector in ("#scores .xtick", "#parallel .y2tick", "#heat th"):
        assert len({text for text in report.texts(selector) if re.search("base|large", text)}) == 3, selector
    report.open(results.trials[-1]).get_by_text("diverged at step 8").first.wait_for()


TRAIN = """
import pathlib, time

def train(trial):
    for step in range(1, 101):
        trial.report({"loss": trial.params["lr"] + 1 / step}, step, 100)
        while step == 50 and trial.params["lr"] > 0.3 and not pathlib.Path("go").exists():
            trial.report({}, step, 100)
            time.sleep(0.1)
"""


def test_a_running_sweep_is_watched_and_steered_and_the_view_is_kept(opened):
    write("t.py", TRAIN)
    keys = "space: {lr: [0.1, 0.2, 0.4, 0.5]}\nobjective: {metric: loss, mode: min}\nprune: none"
    write("s.yaml", f"trainable: t.py:train\n{keys}")

    def states():
        with contextlib.suppress(ValueError):
            return {one.params["lr"]: one.state for one in Results.load("runs/s").trials}

    with started(SWEEP, "run", "s.yaml") as run:
        wait_until(states)
        with started(SWEEP, "report", "runs/s", "--serve", stdout=subprocess.PIPE, text=True) as server:
            report = opened(server.stdout.readline().strip())
            page = report.page
            wait_until(
                lambda: states() == {0.1: "completed", 0.2: "completed", 0.4: "running", 0.5: "running"}
            )
            wait_until(lambda: report.column("state") == ["completed"] * 2 + ["running"] * 2)
            page.locator("#live [role=status]", has_text=re.compile("at most .* left. 2 of 4")).wait_for()
            trials = {one.params["lr"]: one for one in Results.load("runs/s").trials}
            report.select(trials[0.2])
            report.sort("lr")
            report.sort("lr")
            report.zoom("#curves", 0.2, 0.6)
            zoomed = report.plots("#curves")[0]["layout"]["xaxis"]["range"]
            report.type(page.get_by_role("searchbox"), "completed")

            page.locator("#live").get_by_label(f"Stop {trials[0.5].id}").click()
            wait_until(lambda: states()[0.5] == "pruned")
            dialog = report.open(trials[0.1])
            for value, answer in (("fast", "lr is a number in this sweep"), ("0.05", "takes it next")):
                report.type(dialog.get_by_label("set to"), value)
                page.keyboard.press("Enter")
                dialog.get_by_role("alert").get_by_text(answer).wait_for()
            page.keyboard.press("Escape")
            page.locator("h1", has_text="lr=0.05 wins").wait_for()
            Path("go").touch()
            assert run.wait() == 0
            page.locator("#live", has_text="Not running. 5 of 5").wait_for()
            wait_until(lambda: report.column("lr") == ["0.4", "0.2", "0.1", "0.05"])
            report.settle()
            assert report.texts("#status button") == ["✕ text: completed", "✕ 1 selected"]
            assert trials[0.2].id in page.locator("#ranking tr.selected").text_content()
            assert report.plots("#curves")[0]["layout"]["xaxis"]["range"] == zoomed and zoomed[1] < 0.7
            report.troubles[:] = [one for one in report.troubles if "400" not in one]
            page.goto("about:blank")
