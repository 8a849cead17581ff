"""The live page's server: what it refuses, and that it sends only what has changed."""

import http.client
import json
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from dashboards.report import LivePage, live
from sweeps import Results, Sweep
from sweeps.results import following
from tests.simulation import Simulation
from tests.support import LOSS, SWEEP, refusal, started


def simulation(*values, **keys):
    return Simulation(Sweep(trainable=print, space={"x": list(values)}, objective=LOSS, prune="none", **keys))


def test_it_serves_only_its_own_page_on_loopback_and_only_with_the_token():
    best = simulation(1, 2).run().best
    with started(SWEEP, "report", "sim", "--serve", stdout=subprocess.PIPE, text=True) as server:
        link = urlsplit(server.stdout.readline().strip())

        def ask(path, body=None, query=link.query, **headers):
            connection = http.client.HTTPConnection("127.0.0.1", link.port)
            headers["Content-Type"] = "application/json"
            connection.request(
                "POST" if body else "GET", f"{path}?{query}", body and json.dumps(body), headers
            )
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

        added = {"trial": best.id, "changes": ["x=3"]}
        strangers = [{"query": ""}, {"query": "token=%C3%A9"}, {"Host": "other.example"}]
        strangers += [{"Origin": origin} for origin in ("http://other.example", "http://127.0.0.1:1", "null")]
        for options in strangers:
            assert [ask("/", **options)[0], ask("/add", added, **options)[0]] == [403, 403], options
        assert not Path("sim/added").exists()
        tunnel = {"Host": "localhost:9", "Origin": "http://localhost:9"}
        assert "x=1 wins" in ask("/", **tunnel)[1]
        assert "Run the sweep again to train it" in ask("/add", added, **tunnel)[1]
        assert ask("/stop", {"trial": "x=3"}) == (
            400,
            "the sweep in sim is not running.\nThere is nothing to stop.",
        )
        listening = (one for one in psutil.Process(server.pid).net_connections() if one.status == "LISTEN")
        assert [one.laddr.ip for one in listening] == ["127.0.0.1"]
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 130


def test_options_that_cannot_be_served_are_refused():
    simulation(1).run()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot be used" in refusal(Sweep().report, "sim", serve=True, port=taken.getsockname()[1])
    assert "writes no file" in refusal(Sweep().report, "sim", serve=True, output="a.html")
    assert "Add `--serve`" in refusal(Sweep().report, "sim", port=1)


def test_news_have_the_curves_of_changed_trials_only(monkeypatch):
    monkeypatch.setattr(live, "_SHARE_OF_A_CORE", 1e9)
    simulation(1, 2).run()
    page = LivePage(Path("sim"))
    version = page.news(0)["data"]["version"]
    assert page.news(version) == {
        "pulse": {"text": "Not running. 2 of 2 trials have ended.", "isRunning": False, "running": []}
    }
    simulation(1, 2, 0).run()
    trials = page.news(version)["data"]["trials"]
    assert [(one["name"], bool(one["details"])) for one in trials] == [
        ("x=0", True),
        ("x=1", False),
        ("x=2", False),
    ]


def test_following_a_folder_gives_what_loading_it_anew_does():
    load, seen = following("sim"), []
    for values in ((1, 2, 3), (1, 2, 3, 4), (4, 5)):
        run = simulation(*values)
        run.fault = lambda *_: seen.append(load().to_json() == Results.load("sim").to_json())
        run.run()
        assert load().to_json() == Results.load("sim").to_json()
        if len(values) == 4:
            shutil.rmtree("sim")
    assert set(seen) == {True}


def test_with_little_time_to_spare_a_trials_end_shows_and_a_longer_log_waits(monkeypatch):
    monkeypatch.setattr(live, "_LONGEST_BURST", 1e3)
    monkeypatch.setattr(live, "_SPARE", 1e4)
    simulation(1).run()
    page, shown = LivePage(Path("sim")), []

    def has_news():
        shown.append("html" in page.news(page._details.version))

    def fault(assignment, step):
        if step == 1:
            has_news()
            Path(assignment.dir, "rank-0.log").write_text("more")
            has_news()

    run = simulation(1, 2)
    run.fault = fault
    run.run()
    has_news()
    assert shown == [True, False, True]
