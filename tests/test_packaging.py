"""The installed product, away from the checkout."""

import contextlib
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from sweeps import Results
from tests.manual import blocks, follow
from tests.support import ROOT, sweep


def test_the_lock_leaves_the_build_of_torch_open():
    pins = (ROOT / "constraints.txt").read_text().splitlines()[1:]
    assert any(pin.startswith("torch==") for pin in pins)
    assert [pin for pin in pins if "==" not in pin or "+" in pin or pin.startswith("-")] == []


@pytest.mark.heavy
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_or_the_readme_and_the_tutorial(source, tmp_path):
    """The dependencies are borrowed from this environment, but not its link to the checkout."""
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT], check=True)
        (target,) = (tmp_path / "dist").glob("*.whl")
    else:
        target = f"git+{ROOT.as_uri()}"
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "--no-deps", target], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command):
        done = sweep(program=command, env=env | {"PATH": f"{venv / 'bin'}:{env['PATH']}"})
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    if source == "wheel":
        printed = run("sh", "-ec", blocks("README.md", "sh")[1])
        assert re.search(r"(?s)(A tie|A clear winner): over 5 seeds.*'label': '[01]'", printed), printed
        Path("empty").mkdir()
        with contextlib.chdir("empty"):
            follow("docs/tutorial.md", run)
        return
    done = sweep("run", "afqmc.yaml", program=[venv / "bin/sweep"], env=env)
    assert done.returncode == 0, done.stderr
    assert f"bundled recipe {site}" in done.stderr
    results = Results.load(Path("runs/afqmc-demo"))
    assert (len(results.trials), {trial.state for trial in results.trials}) == (18, {"completed", "pruned"})
    assert results.best.score > 0.7  # the majority class is 0.53
    assert len({trial.score for trial in results.trials}) > 5
