import csv
import io
from dataclasses import replace
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console

from dashboards.progress import Progress, live_view
from dashboards.ranking import print_csv, print_ranking
from sweeps import Results, TrialResult
from sweeps.core.scoring.objective import Objective
from sweeps.core.state import Status, TrialState
from sweeps.file.settings import Settings
from sweeps.results import SweepDetails
from sweeps.results.trial_result import TrialDetails
from sweeps.store.manifest import Manifest


def trial(name, state, score, progress=1.0):
    point, details = {"prompt": "[bold]:smile:"}, TrialDetails(Status(TrialState(state)))
    return TrialResult(name, {}, point, {}, state, score, progress, {}, None, 61, Path(), details=details)


def results(*trials):
    manifest = Manifest("s", None, Objective("f1", "max"), [], 0, [], Settings.model_construct())
    details = SweepDetails(manifest, Path("f"), Path("f").absolute())
    return Results("s", None, Objective("f1", "max"), list(trials), 0, ["A note."], Path("f"), "", details)


def test_the_ranking_keeps_user_text_and_marks_partial_scores(capsys):
    print_ranking(results(trial("a", "completed", 0.5), trial("b", "pruned", 0.9, 0.2)))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "1 a [bold]:smile: 0.5000 completed 1 min 1 s" in lines
    assert "b [bold]:smile: (0.9000) pruned at 20% 1 min 1 s" in lines
    assert lines[-2:] == ["Best: prompt=[bold]:smile:, with f1 0.5000 (trial a).", "A note."]


def test_a_terminal_gets_the_live_view(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with Progress() as progress:
        progress.begin(results(trial("a", "pending", None), trial("b", "pending", None)))
        progress.update(trial("a", "completed", 0.5))
        progress.update(trial("b", "running", 0.1, 0.4))
    shown = capsys.readouterr().err
    assert all(part in shown for part in ("1 of 2 done: 1 completed, 1 running", "best f1 0.5000", "40%"))


def test_the_live_view_fits_80_columns_with_a_thousand_trials_and_chinese_names():
    states = ["running"] * 4 + ["completed"] * 96 + ["pruned"] * 400 + ["pending"] * 500
    more = {
        "point": {"提示": "请判断这两个句子的意思是否相同" * 3},
        "details": TrialDetails(Status(rungs={5: 0.1, 10: 0.5, 20: 0.8}, pace=60)),
    }
    trials = [
        replace(trial(str(n), state, 0.5, {"completed": 1, "pending": 0}.get(state, 0.25)), **more)
        for n, state in enumerate(states)
    ]
    console = Console(width=80, record=True, file=io.StringIO())
    console.print(live_view(results(*trials), trials, 1000, 75))
    lines = console.export_text().splitlines()
    assert (len(lines), max(map(cell_len, lines))) == (15, 80)
    assert "▁▅█" in lines[0]
    assert lines[13].strip() == "1 min 15 s, 4 of 4 CPUs, at most 2 h 6 min left, 60% of compute saved"


def test_user_text_stays_text_in_the_terminal_and_in_a_spreadsheet(capsys):
    values = {"title": "\x1b]0;owned\x07", "formula": "=cmd|' /C calc'!A0", "=name": -1.5}
    hostile = results(replace(trial("a", "completed", 0.5), point=values, params=values))
    print_ranking(hostile)
    assert "\x1b" not in capsys.readouterr().out
    print_csv(hostile)
    (row,) = csv.DictReader(capsys.readouterr().out.splitlines())
    assert (row["title"], row["formula"], row["'=name"]) == (
        "\\x1b]0;owned\\x07",
        f"'{values['formula']}",
        "-1.5",
    )
