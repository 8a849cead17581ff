"""A run whose Ray cannot start workers ends soon, with the cause, and blames no trial."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest

from sweeps import Results
from sweeps.scheduling.worker_starts import FailedStarts, start_failure
from tests.support import sweep, write
from tests.sweeps.ray_nodes import Cluster

FILE = "trainable: train.py:train\nspace: {x: [1, 2, 3]}\nobjective: {metric: loss, mode: min}\n"


@pytest.fixture(autouse=True)
def project(own_folder):
    write("train.py", "def train(trial):\n    trial.report({'loss': trial.params['x']})")
    write("s.yaml", FILE)


def in_workers(code):
    """The variables under which Ray's workers, and no other process, run this as they start."""
    start = "import os, sys, time\nif any('default_worker.py' in one for one in sys.orig_argv[:4]):\n"
    return {"PYTHONPATH": str(write("shim/sitecustomize.py", f"{start}    {code}").parent.absolute())}


def refused(*arguments, **variables):
    done = sweep(*arguments or ("run", "s.yaml"), env=os.environ | variables)
    assert (done.returncode, "No trial is marked as failed" in done.stderr) == (2, True), done.stderr
    return done.stderr


def states():
    return [trial.state for trial in Results.load("runs/s").trials]


def test_workers_that_die_end_the_run_with_their_error():
    # Ray's own time limit would never come.
    said = refused(**in_workers("sys.exit('no luck here')"), RAY_worker_register_timeout_seconds="9999")
    assert "die as they start" in said
    assert said.count("\n  SystemExit: no luck here") == 1
    assert states() == ["pending"] * 3


def test_a_file_that_hides_a_module_from_the_workers_is_named_and_the_sweep_goes_on_without_it():
    hiding = write("pandas.py", "raise ValueError('my own pandas')").absolute()
    said = refused()
    assert ("ValueError: my own pandas" in said, f"Rename or move {hiding}:" in said) == (True, True), said
    assert states() == ["pending"] * 3
    hiding.unlink()
    assert sweep("run", "s.yaml").returncode == 0
    assert states() == ["completed"] * 3


@pytest.mark.heavy
def test_a_probe_gives_the_cause_too():
    assert "(It printed nothing.)" in refused("plan", "s.yaml", "--probe", **in_workers("os._exit(3)"))


@pytest.mark.heavy
def test_workers_that_hang_show_where():
    said = refused(**in_workers("time.sleep(9999)"), RAY_worker_register_timeout_seconds="10")
    assert ("hang as they start" in said, 'sitecustomize.py", line 3' in said) == (True, True), said


@pytest.mark.heavy
@pytest.mark.parametrize(
    "code",
    ["time.sleep(25)", "os.path.exists('died') or (open('died', 'w'), os._exit(3))"],
    ids=["slow", "dead once"],
)
def test_a_slow_start_or_one_death_is_no_reason_to_end(code):
    limit = {"RAY_worker_register_timeout_seconds": "20"} if "died" in code else {}
    done = sweep("run", "s.yaml", "--set", "limits.concurrent=1", env=os.environ | in_workers(code) | limit)
    assert (done.returncode, states()) == (0, ["completed"] * 3), done.stderr


@pytest.mark.heavy
def test_a_ray_whose_own_agents_fail_gives_their_error():
    write("shim/aiohttp.py", "raise ImportError('a broken aiohttp')")
    assert "ImportError: a broken aiohttp" in refused(PYTHONPATH=str(Path("shim").absolute()))


@pytest.mark.heavy
def test_a_node_of_a_cluster_whose_workers_die_is_named():
    variables = in_workers("os.environ.get('NODE') == '2' and sys.exit('no luck on this node')")
    with (
        tempfile.TemporaryDirectory(prefix="c", dir="/tmp", ignore_cleanup_errors=True) as scratch,
        contextlib.ExitStack() as stack,
    ):
        cluster = Cluster(stack, Path(scratch), env=variables | {"RAY_worker_register_timeout_seconds": "15"})
        cluster.add_node(2)
        done = cluster.run(*cluster.sweep())
    assert done.returncode == 2, done.stderr
    assert ("on the node 192.0.2.2" in done.stderr, "no luck on this node" in done.stderr) == (True, True)


def test_gangs_that_fail_together_count_once_and_one_that_comes_up_clears_the_count():
    starts = FailedStarts(2)
    for _ in range(3):
        starts.add(1.0, "their node was lost")
    assert starts.failure() is None
    starts.add(float("inf"), "ImportError: no such thing")
    assert "ImportError: no such thing" in str(starts.failure())
    starts.clear()
    assert starts.failure() is None


def test_a_workers_error_keeps_no_secret(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "open-sesame-1234")
    assert "sesame" not in str(start_failure("it failed", "KeyError: open-sesame-1234"))
