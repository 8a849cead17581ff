"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.file.reading import read_file
from sweeps.file.settings import read_settings
from tests.support import ROOT, SWEEP, isolated, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def untimed(text):
    """With single spaces, and without the times that trials took."""
    return " ".join(re.sub(r"\b(\d+ min )?[\d.]+ m?s\b", "", text).split())


def run(*command):
    env = os.environ | {"PATH": f"{Path(SWEEP).parent}:{os.environ['PATH']}"}
    done = subprocess.run(isolated(*command), env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_sweep_files_have_known_keys(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        file = page.parent / target if target else page
        headings = re.findall(r"(?m)^#+ (.*)", file.read_text()) if anchor else []
        assert file.exists()
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings
        ]
    for text in blocks(page, "yaml"):
        problems = read_settings(read_file(write("s.yaml", text), "s.yaml"))[1]
        assert [problem for problem in problems if problem.key != ("objective",)] == []


@pytest.mark.heavy
def test_from_a_shell_loop_to_a_sweep():
    shutil.copytree(ROOT / "examples/shell_loop", ".", dirs_exist_ok=True)
    page = "docs/existing-scripts.md"
    assert "The format is plain" in run("sh", "-ec", blocks(page, "sh")[0])
    results = Results.load("runs/loop")
    assert results.best.params == {"lr": 0.1, "steps": 20}
    shown = Sweep.from_file(write("shown.yaml", blocks(page, "yaml")[0])).plan()
    assert {trial["id"] for trial in shown["trials"]} == {trial.id for trial in results.trials}


@pytest.mark.heavy
def test_the_python_examples():
    first, *logged = run(
        sys.executable, write("api.py", "".join(blocks("docs/python.md", "python")))
    ).splitlines()
    assert (first, "{'lr': 0.01} 100 0.01" in logged) == ("{'lr': 0.01}", True)
    assert logged[-3:] == re.findall(r"(?m)^print.*  # (.*)", blocks("docs/python.md", "python")[-1])
    assert run(sys.executable, ROOT / "examples/own_deepspeed_loop.py") == "{'lr': 0.03}\n"
    run(sys.executable, ROOT / "examples/custom_search.py")
    custom = Results.load("runs/custom")
    assert (len(custom.trials), custom.best.score < 1e-6) == (20, True)


@pytest.mark.heavy
def test_the_hooks_example():
    write("train.py", blocks("docs/hooks.md", "python")[0])
    run(SWEEP, "run", write("sweep.yaml", blocks("docs/hooks.md", "yaml")[0]))
    run(SWEEP, "export", "runs/sweep")
    results = Results.load("runs/sweep")
    assert (results.best.params, results.trials[-1].state) == ({"lr": 1e-3}, "pruned")
    assert Path("runs/sweep/export/model.safetensors").exists()


def test_the_files_that_the_architecture_names_exist():
    steps = (ROOT / "docs/architecture.md").read_text().partition("| word |")[0]
    files = re.findall(r"`(\w+/\w+\.py)`", steps)
    assert len(files) > 20
    assert [file for file in files if not (ROOT / "sweeps" / file).exists()] == []


@pytest.mark.heavy
def test_the_searches_print_what_the_page_shows():
    shutil.copytree(ROOT / "examples/searches", ".", dirs_exist_ok=True)
    page = "docs/searches.md"
    assert blocks(page, "yaml") == [Path(name).read_text() for name in ("first.yaml", "second.yaml")]
    for commands, shown in zip(blocks(page, "sh"), blocks(page, "text"), strict=True):
        printed = untimed(run("sh", "-ec", commands))
        assert [line for line in shown.splitlines() if untimed(line) not in printed] == []
