"""The KubeRay template, as far as it can be tried without Kubernetes. See `make test-newest`."""

import contextlib
import importlib.metadata
import tempfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from sweeps import Results
from tests.support import ROOT, wait_until, write

from .ray_nodes import BIN, Cluster

JOB = YAML(typ="safe").load(ROOT / "examples/cluster/kuberay.yaml")["spec"]
CLUSTER = JOB["rayClusterSpec"]


def test_it_names_the_minor_version_of_ray_that_we_need_and_leaves_the_token_to_the_operator():
    assert CLUSTER["rayVersion"].split(".")[:2] == importlib.metadata.version("ray").split(".")[:2]
    assert (CLUSTER["authOptions"], "RAY_AUTH" in str(JOB)) == ({"mode": "token"}, False)


@pytest.mark.heavy
def test_its_pods_fit_the_schema_of_kubernetes():
    validator = pytest.importorskip("kubernetes_validate")
    for group in (CLUSTER["headGroupSpec"], *CLUSTER["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", **group["template"]}
        validator.validate(pod, "1.34", strict=True)
        with pytest.raises(validator.ValidationError):
            validator.validate(pod | {"spec": pod["spec"] | {"volume": []}}, "1.34", strict=True)


TRAIN = """
import time
from pathlib import Path

def train(trial):
    for step in range(int((trial.restore_dir / "step").read_text()) + 1 if trial.restore_dir else 1, 1001):
        time.sleep(0.5 * Path("slow").exists())
        save = lambda folder: time.sleep(4) or (folder / "step").write_text(str(step))
        trial.report({"loss": trial.params["x"] + trial.world_size}, step, 1000, save)
"""


@pytest.mark.heavy
def test_its_entry_point_runs_through_the_jobs_api_and_saves_when_the_job_is_stopped():
    pytest.importorskip("aiohttp_cors", reason="needs the extra `kuberay`")
    with tempfile.TemporaryDirectory(prefix="c", dir="/tmp") as scratch, contextlib.ExitStack() as stack:
        project, head = Path(scratch, "sweeps"), CLUSTER["headGroupSpec"]
        write(project / "train.py", TRAIN)
        keys = "ranks: 2\nspace: {x: [1, 2]}\nprune: none\nobjective: {metric: loss, mode: min}"
        write(project / "sweep.yaml", f"trainable: train.py:train\n{keys}")
        options = [
            f"--{name}={value}".removesuffix("=true") for name, value in head["rayStartParams"].items()
        ]
        env = {one["name"]: one["value"] for one in head["template"]["spec"]["containers"][0]["env"]}
        cluster = Cluster(stack, Path(scratch), options, env)
        cluster.add_node(2)
        cluster.add_node(3)
        cluster.wait_for(8265)

        def job(verb, *words, **env):
            address = "--address=http://127.0.0.1:8265"
            return cluster.run(BIN / "ray", "job", verb, address, *words, env=cluster.env | env)

        entry_point = ["--", *JOB["entrypoint"].replace("/sweeps/", f"{project}/").split()]
        assert job("submit", *entry_point, RAY_AUTH_TOKEN="wrong").returncode != 0
        (project / "slow").touch()
        assert job("submit", "--no-wait", "--submission-id=first", *entry_point).returncode == 0
        wait_until(lambda: any(one.stat().st_size for one in project.glob("runs/*/*/*/*.jsonl")), 300)
        job("stop", "first")
        assert [trial.state for trial in Results.load(project / "runs/sweep").trials] == ["paused", "pending"]
        (project / "slow").unlink()
        done = job("submit", *entry_point)
        assert done.returncode == 0, done.stdout + done.stderr
        assert [trial.score for trial in Results.load(project / "runs/sweep").trials] == [3, 4]
