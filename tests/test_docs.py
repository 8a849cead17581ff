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
from tests.manual import blocks, follow
from tests.support import ROOT, SWEEP, isolated, sweep, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE_FOLDERS = {
    "searches": "searches",
    "shell-loops": "shell_loop",
    "existing-scripts": "own_project",
    "finishing": "own_project",
}
RUN_ELSEWHERE = {"tutorial", "afqmc", "python", "hardware", "benchmarks", "architecture"}
"""By test_packaging.py, a test of its own below, test_thorough.py, and make."""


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
    for text in (one for one in blocks(page, "yaml") if not one.startswith("# wandb")):
        problems = read_settings(read_file(write("s.yaml", text), "s.yaml"))[1]
        assert [problem for problem in problems if problem.key != ("objective",)] == []


def test_the_imported_file_that_is_shown_has_the_trials_of_the_shell_loop():
    shutil.copytree(ROOT / "examples/shell_loop", ".", dirs_exist_ok=True)
    assert sweep("import", "loop.sh", "-o", "loop.yaml").returncode == 0
    write("shown.yaml", blocks("docs/shell-loops.md", "yaml")[0])
    shown, imported = (Sweep.from_file(name).plan()["trials"] for name in ("shown.yaml", "loop.yaml"))
    assert {trial["id"] for trial in shown} == {trial["id"] for trial in imported}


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


def test_the_files_that_the_architecture_names_exist():
    files = re.findall(r"`((?!tests|trainables)[\w/]+/\w+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(files) > 20
    assert [file for file in files if not (ROOT / "sweeps" / file).exists()] == []


def test_each_page_opens_with_an_example_and_its_output():
    for page in PAGES[1:]:
        before_the_rules = re.split(r"\n\n\| ", page.read_text())[0]
        assert re.search(r"```(sh|python)\n.*```text\n", before_the_rules, re.DOTALL), page


@pytest.mark.heavy
@pytest.mark.parametrize("page", sorted({page.stem for page in PAGES[1:]} - RUN_ELSEWHERE))
def test_the_examples_print_what_the_page_shows(page):
    if page in EXAMPLE_FOLDERS:
        shutil.copytree(ROOT / "examples" / EXAMPLE_FOLDERS[page], ".", dirs_exist_ok=True)
    follow(f"docs/{page}.md", run)


def test_the_files_that_the_searches_show_are_the_examples():
    files = [(ROOT / "examples/searches" / name).read_text() for name in ("first.yaml", "second.yaml")]
    assert blocks("docs/searches.md", "yaml") == files
