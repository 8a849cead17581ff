"""Follows the links that `sweep ui` prints, in real Chromium, into the embedded store and into a server."""

import contextlib
import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.core.durability import read_json
from sweeps.tracking.ui import _answers
from tests.browser import chromium
from tests.simulation import Simulation
from tests.support import LOSS, SWEEP, free_port, mlflow_runs, started, sweep, wait_until


def run(folder="sim", values=(1.25, 2.5, 3.75, 50.5), **keys):
    """The last value is pruned. MLflow takes neither name as it is."""
    own = Sweep(
        trainable=print, objective=LOSS | {"metric": "loss@1"}, space={"x (size)": list(values)}, **keys
    )

    def metrics(params, step):
        return {
            "loss@1": params["x (size)"] if params["x (size)"] > 50 else params["x (size)"] / 100 + 5 / step
        }

    Simulation(own, folder, loss=metrics).run_mirrored()
    return Results.load(folder)


@contextlib.contextmanager
def embedded():
    results = run()
    client, parent, _ = mlflow_runs(results)
    for key in client.get_experiment(parent.info.experiment_id).tags.keys() - {"mlflow.experimentKind"}:
        client.delete_experiment_tag(parent.info.experiment_id, key)  # an earlier release stored no views
    with started(SWEEP, "ui", "sim", "--port", free_port(), stdout=subprocess.PIPE, text=True) as server:
        yield results, "".join(iter(server.stdout.readline, "Ctrl-C ends it.\n"))


@contextlib.contextmanager
def own_server():
    port, store = free_port(), Path.cwd().parent
    options = ["--port", port, "--workers", 1, "--backend-store-uri", f"sqlite:///{store}/server.db"]
    env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with started(
        sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", *options, env=env, cwd=store
    ):
        wait_until(lambda: _answers(port), 240)
        storage = {"tracking": f"http://127.0.0.1:{port}"}
        results = run(storage=storage)
        run("a colleague's", (0.5, 0.75), storage=storage)
        yield results, sweep("ui", "sim").stdout


def table(page, link, count):
    """The rows on the screen, each from its run's name on."""
    page.goto("about:blank")
    page.goto(link)
    page.get_by_text(f"{count} matching run").wait_for()
    page.locator('.ag-cell[col-id^="params."]').first.wait_for()
    cells = page.locator('.ag-cell[col-id^="metrics."], .ag-cell[col-id^="params."]').evaluate_all(
        """(cells) => cells.map((cell) => [cell.getBoundingClientRect(), cell.textContent])
            .filter(([box]) => box.right <= innerWidth).map(([box, text]) => [box.top, box.left, text])"""
    )
    rows = {}
    for top, _, text in sorted(cells):
        rows.setdefault(top, []).append(text)
    return list(rows.values())


@pytest.mark.heavy
@pytest.mark.parametrize("store", [embedded, own_server])
def test_the_links_open_on_scores_settings_curves_and_the_pruned(store):
    with store() as (results, printed), chromium() as browser:
        assert [trial.state for trial in results.trials] == ["completed"] * 3 + ["pruned"]
        assert "The pruned trials, by the filter tags.state = 'pruned':" in printed
        ranking, curves, compared, pruned = re.findall(r"(?m)^  (http.*)", printed)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.set_default_timeout(180_000)  # MLflow's server is slow to answer on a busy machine

        assert table(page, ranking, 4) == [
            ["0.2625", "1.25"],
            ["0.275", "2.5"],
            ["0.2875", "3.75"],
            ["-", "50.5"],
        ]
        (row,) = table(page, pruned, 1)
        assert (row[0], row[-1]) == ("50.5", "50.5")

        page.goto(curves)
        page.locator(".scatterlayer .trace, .legend .traces").nth(3).wait_for(state="attached")
        page.wait_for_function(
            "document.querySelector('.js-plotly-plot').data.some((one) => one.y.length === 20)"
        )

        page.goto(compared)
        row = page.locator("tr", has=page.locator("th", has_text=re.compile("^x _size_"))).first
        assert row.inner_text().split()[-4:] == ["1.25", "2.5", "3.75", "50.5"]

        parent = read_json(results.details.folder.mlflow_runs)["parent"]
        page.goto(f"{ranking.partition('?')[0]}/{parent}/artifacts/report.html")
        page.frame_locator("iframe").locator("#curves .js-plotly-plot").wait_for()


def test_a_server_that_is_down_still_gets_its_links():
    from sweeps.tracking.views import links

    results = run()
    down = f"http://127.0.0.1:{free_port()}"
    *printed, warning = links(dataclasses.replace(results, tracking_uri=down), down).splitlines()
    assert printed[1].startswith(f"  {down}/#/experiments/1/runs?viewStateShareKey=sweep-")
    assert warning.startswith("The tables' views could not be stored")
