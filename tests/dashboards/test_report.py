"""The HTML report and MLflow's UI, in a real browser where that is installed."""

import contextlib
import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from dashboards.report import render_report
from sweeps import Sweep
from sweeps.core.messages import Ended
from sweeps.results.edges import edges
from tests.simulation import Simulation
from tests.support import LOSS, SWEEP, free_port, mlflow_runs, started, sweep, write
from tests.sweeps import functions

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"><a href='https://a.example'>提示</a>"


def loss(params, step):
    return -math.log10(params["lr"]) + abs(params.get("batch", 16) - 16) / 50 + 1 / step


def swept(**keys):
    def fault(assignment, step):
        return (
            Ended(error=f"broken: {HOSTILE}")
            if assignment.params == {"lr": 1e-5, "batch": 8, "note": "plain"}
            else None
        )

    space = {"lr": [1e-5, 2e-5, 4e-5], "batch": [8, 16, 32], "note": ["plain", HOSTILE]}
    return Simulation(
        Sweep(**{"trainable": print, "objective": LOSS, "space": space, **keys}),
        gangs=2,
        loss=loss,
        fault=fault,
    ).run()


def test_the_answer_comes_first_and_pruned_scores_are_never_drawn_as_final():
    results = swept()
    page = render_report(results)
    text = page[: page.index("<script>")]
    assert (
        text.index("ties for the best, with loss 4.4479")
        < text.index("beyond noise is unknown")
        < text.index("<table")
    )
    assert "--set &#39;space.lr=[1e-5, 2e-5, 4e-5, 8e-5]&#39;" in text
    assert HOSTILE not in page
    figures = json.loads(re.search(r"const figures = (.*);", page)[1])
    drawn = [score for panel in figures["heat"] for row in panel["data"][0]["z"] for score in row if score]
    assert sorted(drawn) == [trial.score for trial in results.trials if trial.state == "completed"]
    assert figures["importance"][0]["data"][0]["y"][0] in ("lr", "batch")


@pytest.mark.parametrize(
    ("keys", "extended"),
    [
        ({"space": {"lr": [1e-5, 3e-5]}}, ["--set 'space.lr=[1e-5, 3e-5, 9e-5]'"]),
        ({"space": {"lr": {"int": [1, 3]}}}, ["--set 'space.lr={int: [1, 5]}'"]),
        ({"space": {"batch": [8, 16, 32]}, "params": {"lr": 1}}, []),
        ({"space": {"batch": [16, 32]}, "params": {"lr": 1}}, ["--set 'space.batch=[8, 16, 32]'"]),
    ],
)
def test_a_winner_on_the_edge_gets_the_option_that_extends_its_axis(keys, extended):
    assert [edge.option for edge in edges(swept(**keys))] == extended


@contextlib.contextmanager
def browser_page():
    """It can look up no name, and only loopback is let through."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs the browser that `make test-all` installs")
    flags = [
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
        "--disable-background-networking",
    ]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=flags) as browser,
    ):
        page = browser.new_page(viewport={"width": 1300, "height": 1000})
        page.set_default_timeout(180_000)  # MLflow's server is slow to answer on a busy machine
        yield page


@pytest.mark.heavy
def test_the_report_works_offline_in_a_browser():
    Path("report.html").write_text(render_report(swept()), encoding="utf-8")
    with browser_page() as page:
        troubles = []
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda request: request.url.startswith("file:") or troubles.append(request.url))
        page.goto(Path("report.html").absolute().as_uri())
        assert (page.title(), page.locator("img, a[href], a[*|href]").count(), troubles) == (
            "Sweep sweep",
            0,
            [],
        )
        assert page.locator(".js-plotly-plot").count() == 6
        page.get_by_role("button", name="batch").click()
        assert (
            page.locator("#ranking td:nth-child(4)").all_inner_texts() == ["8"] * 6 + ["16"] * 6 + ["32"] * 6
        )


@pytest.mark.heavy
def test_mlflows_comparison_shows_the_swept_params_and_the_metric():
    from sweeps import Results

    write(
        "s.yaml",
        f"trainable: {functions.__file__}:descend\nspace: {{x: [1.25, 2.5, 3.75]}}\nobjective: {LOSS}",
    )
    assert sweep("run", "s.yaml").returncode == 0
    client, parent, _ = mlflow_runs(Results.load("runs/s"))
    assert "report.html" in [artifact.path for artifact in client.list_artifacts(parent.info.run_id)]
    with (
        started(SWEEP, "ui", "runs/s", "--port", free_port(), stdout=subprocess.PIPE, text=True) as server,
        browser_page() as page,
    ):
        everything, compared = [server.stdout.readline().strip() for _ in range(4)][1::2]
        page.goto(compared)
        row = page.locator("tr", has=page.locator("th", has_text=re.compile("^x$"))).first
        assert row.inner_text().split() == ["x", "1.25", "2.5", "3.75"]
        page.get_by_text("sweep/score", exact=True).wait_for()
        metrics = page.locator("body").inner_text().rpartition("Show diff only\ngain\n")[2].split()
        assert (metrics[0], metrics[6:8]) == ("loss", ["1.3", "2.55"])
        page.goto(everything)
        page.get_by_text("3 matching runs").wait_for()
        assert re.findall(r"x=[\d.]+", page.locator("body").inner_text())[:2] == ["x=1.25", "x=2.5"]
