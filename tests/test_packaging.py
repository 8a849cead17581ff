"""The installed product, away from the checkout."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from sweeps import Results
from tests.manual import blocks, follow
from tests.support import ROOT, sweep, write


def test_the_lock_leaves_the_build_of_torch_open():
    pins = (ROOT / "constraints.txt").read_text().splitlines()[1:]
    assert any(pin.startswith("torch==") for pin in pins)
    assert [pin for pin in pins if "==" not in pin or "+" in pin or pin.startswith("-")] == []


def test_the_light_distribution_is_the_whole_one_less_the_built_in_tasks_libraries():
    whole, light = (
        tomllib.loads((ROOT / one / "pyproject.toml").read_text())["project"] for one in (".", "skinny")
    )
    left_out = {re.match(r"[\w-]+", one)[0] for one in {*whole["dependencies"]} ^ {*light["dependencies"]}}
    assert left_out == {
        "deepspeed",
        "huggingface-hub",
        "peft",
        "safetensors",
        "tokenizers",
        "torch",
        "transformers",
    }
    for key in ("version", "requires-python", "scripts"):
        assert light[key] == whole[key]
    assert light["optional-dependencies"].items() <= whole["optional-dependencies"].items()


@pytest.mark.heavy
def test_the_light_distribution_installs_beside_an_older_transformers_and_sweeps_scripts(tmp_path):
    """With its real dependencies and no others, first from its git URL and then from its wheel."""
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT / "skinny"], check=True
    )
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def pip(*words):
        return subprocess.check_output([venv / "bin/pip", *words], env=env, text=True).splitlines()

    def run(*words, status=0):
        done = sweep(*words, program=[venv / "bin/sweep"], env=env)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    pip("install", "--no-compile", "transformers==4.57.6")
    own = pip("freeze")
    shutil.copytree(ROOT / "examples/own_project", ".", dirs_exist_ok=True)
    write("file.yaml", blocks("docs/existing-scripts.md", "yaml")[1])
    for target in (f"git+{ROOT.as_uri()}#subdirectory=skinny", *(tmp_path / "dist").glob("*.whl")):
        pip("uninstall", "--yes", "sweep-orchestrator-skinny")
        pip("install", "--no-compile", target)
        shutil.rmtree("runs", ignore_errors=True)
        assert "Best: optim.lr=0.1," in run("run", "file.yaml")
    installed = pip("freeze")
    assert {*own} <= {*installed} and not any(re.match("torch|deepspeed|peft", one) for one in installed)
    pip("uninstall", "--yes", "transformers", "tokenizers", "safetensors", "huggingface-hub")
    write("train.py", "print('step 1/1 eval_loss 1')\ntrain = lambda trial: trial.params['lr']")
    write("f.yaml", "trainable: train.py:train\nspace: {lr: [1, 2]}\nobjective: {metric: loss, mode: min}")
    for words in ("init", "run sweep.yaml", "run f.yaml", "report runs/f", "export runs/file", "doctor"):
        run(*words.split())
    for words in ("run afqmc.yaml", "doctor --thorough"):
        assert "pip install sweep-orchestrator`" in run(*words.split(), status=2)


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
