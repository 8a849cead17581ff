from pathlib import Path

from dashboards.progress import Progress
from dashboards.ranking import print_ranking
from sweeps import Results, TrialResult
from sweeps.curve import Objective


def trial(name, state, score, progress=1.0):
    return TrialResult(
        name, {}, {"prompt": "[bold]:smile:"}, {}, state, score, progress, {}, None, 61, Path()
    )


def results(*trials):
    return Results("s", None, Objective("f1", "max"), list(trials), 0, ["A note."], Path("f"), "")


def test_the_ranking_keeps_user_text_and_marks_partial_scores(capsys):
    print_ranking(results(trial("a", "completed", 0.5), trial("b", "pruned", 0.9, 0.2)))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "1 a [bold]:smile: 0.5000 completed 1:01" in lines
    assert "b [bold]:smile: (0.9000) pruned at 20% 1:01" in lines
    assert lines[-2:] == ["Best: prompt=[bold]:smile:, with f1 0.5000 (trial a).", "A note."]


def test_a_terminal_gets_bars_for_running_trials(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with Progress() as progress:
        progress.begin(results(trial("a", "pending", None), trial("b", "pending", None)))
        progress.update(trial("a", "completed", 0.5))
        progress.update(trial("b", "running", 0.1, 0.4))
    shown = capsys.readouterr().err
    assert "1 of 2 done, 1 running, best f1 0.5000" in shown
    assert "40%" in shown
