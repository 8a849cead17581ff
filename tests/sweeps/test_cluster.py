"""A cluster of real parts: Ray nodes in network namespaces, PostgreSQL, an MLflow server and an S3 server."""

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from tests.manual import blocks
from tests.support import SWEEP, holders_of, isolated, started, wait_until, write
from tests.sweeps.hooked import TORCHRUN, by_hand, copy_scripts, starts_of
from tests.sweeps.ray_nodes import BIN, HEAD, Cluster, Network

pytestmark = pytest.mark.heavy

BUCKET = f"s3://ann:sesame-s3@bucket/sweeps?endpoint_override={HEAD}:9000&scheme=http&region=us-east-1"
CONNECT = f"import ray; ray.init('{HEAD}:6379'); "
PENDING_GROUPS = (
    CONNECT + "print(*{one['state'] for one in ray.util.placement_group_table().values()} & {'PENDING'})"
)
TRAIN = """
import os, time
from helper import OFFSET

def train(trial):
    import torch
    torch.distributed.init_process_group("gloo")
    first = int((trial.restore_dir / str(trial.rank)).read_text()) + 1 if trial.restore_dir else 1
    print("from step", first, "on node", os.environ["NODE"], "local rank", os.environ["LOCAL_RANK"])
    for step in range(first, trial.params["steps"] + 1):
        total = torch.tensor(trial.rank + 1.0)
        torch.distributed.all_reduce(total)
        time.sleep(0.05)
        save = lambda folder: (folder / str(trial.rank)).write_text(str(step))
        trial.report({"loss": total + trial.params["x"] + OFFSET}, step, trial.params["steps"], save)
"""
SCRIPT = """
import torch
torch.distributed.init_process_group("gloo")
total = torch.tensor(1.0)
torch.distributed.all_reduce(total)
if torch.distributed.get_rank() == 1:
    print("step 1/1 loss", total.item())
torch.distributed.destroy_process_group()
"""


@pytest.fixture(scope="module")
def cluster():
    with (
        tempfile.TemporaryDirectory(prefix="c", dir="/tmp", ignore_cleanup_errors=True) as scratch,
        contextlib.ExitStack() as stack,
    ):
        Path(scratch).chmod(0o755)
        made = Cluster(stack, Path(scratch))
        made.add_node(2)
        made.add_node(3)
        yield made


@pytest.fixture(scope="module")
def stores(cluster):
    cluster.start_stores()


def project(text):
    write("train.py", TRAIN)
    write("script.py", SCRIPT)
    write("helper.py", "OFFSET = 100")
    write("s.yaml", f"ranks: 2\nobjective: {{metric: loss, mode: min}}\n{text}")


def test_the_manuals_recipe_joins_two_machines_and_its_ranks_have_the_users_home():
    head, node, run = (one for one in blocks("docs/clusters.md", "sh") if "$HEAD" in one)
    write("train.py", TRAIN + "    print(os.environ['HOME'])\n"), write("helper.py", "OFFSET = 0")
    keys = "ranks: 2\nparams: {steps: 2, x: 0}\nobjective: {metric: loss, mode: min}"
    write("sweep.yaml", f"trainable: train.py:train\n{keys}")
    with tempfile.TemporaryDirectory(prefix="c", dir="/tmp") as home, contextlib.ExitStack() as stack:
        env = {"HEAD": HEAD, "RAY_AUTH_TOKEN": "a" * 64, "HOME": home, "RAY_TMPDIR": home}
        network, piped = Network(stack, env), {"stdout": subprocess.PIPE, "text": True}
        machines = [(network.inside(), head), (network.inside(), node), (network.add_machine(2), node)]
        for number, (machine, text) in enumerate(machines):
            own = {"NODE": str(number)} | ({"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'} if number else {})
            ray = stack.enter_context(started(*machine, "sh", "-ec", text, env=network.env | own, **piped))
            assert any("runtime started" in line for line in ray.stdout)
        done = network.run("sh", "-ec", run)
        assert done.returncode == 0, done.stdout + done.stderr
    best = Results.load("runs/sweep").best
    logs = sorted(best.log(rank).read_text().splitlines()[-2:] for rank in range(2))
    assert (best.score, logs) == (3, [[f"from step 1 on node {n} local rank 0", home] for n in (1, 2)])


def test_an_embedded_rays_gangs_find_the_s3_profile_in_the_users_home():
    write("home/.aws/credentials", "[lab]\naws_access_key_id = ann\naws_secret_access_key = sesame-s3")
    bucket = BUCKET.replace("ann:sesame-s3@", "")
    project(f"trainable: train.py:train\nparams: {{steps: 2, x: 0}}\nstorage: {{checkpoints: '{bucket}'}}")
    env = {"HOME": str(Path("home").absolute()), "AWS_PROFILE": "lab", "AWS_EC2_METADATA_DISABLED": "true"}
    with contextlib.ExitStack() as stack:
        network = Network(stack, env | {"NODE": "1"})
        recording = network.env | {"MOTO_ENABLE_RECORDING": "true", "MOTO_RECORDER_FILEPATH": "requests"}
        network.start(BIN / "moto_server", "-H", HEAD, "-p", 9000, env=recording, stderr=subprocess.DEVNULL)
        network.wait_for(9000)
        network.run(sys.executable, "-c", f"import requests; requests.put('http://{HEAD}:9000/bucket')")
        done = network.run(SWEEP, "run", "s.yaml")
        assert done.returncode == 0, done.stdout + done.stderr
    asked = map(json.loads, Path("requests").read_text().splitlines())
    saves = [one for one in asked if one["method"] == "PUT" and Results.load("runs/s").best.id in one["url"]]
    assert {"Credential=ann/" in one["headers"].get("Authorization", "") for one in saves} == {True}


def test_a_wrong_token_and_storage_that_is_not_shared_are_refused(cluster):
    project("trainable: train.py:train")
    done = cluster.run(*cluster.sweep(), env=cluster.env | {"RAY_AUTH_TOKEN": "wrong"})
    assert (done.returncode, "Ray cannot be reached" in done.stderr) == (2, True), done.stderr
    done = cluster.run(*cluster.sweep("--dir", cluster.hidden / "refused"))
    assert (done.returncode, "is not shared with the nodes 192.0.2." in done.stderr) == (2, True), done.stderr


def test_a_tensor_group_stays_on_one_node_while_a_launcher_spans_two(cluster):
    project("command: script.py\nlauncher: torchrun\nspace: {parallel.tensor: [1, 2]}")
    done = cluster.run(*cluster.sweep())
    assert done.returncode == 0, done.stdout + done.stderr
    trials = Results.load("runs/s").trials
    assert {one.layout["tensor"]: (one.score, len(list(one.dir.glob("launcher-*")))) for one in trials} == {
        1: (2, 2),
        2: (2, 1),
    }


def test_a_trainer_script_on_two_nodes_is_paused_and_ends_as_by_hand(cluster):
    copy_scripts()
    command = ["quiet_trainer.py", "${trial_dir}", '{"learning_rate": ${lr}}']
    keys = {"command": command, "launcher": "torchrun", "ranks": 2, "space": {"lr": [1e-2, 1e-7, 1e-8, 1e-9]}}
    keys |= {"objective": {"metric": "eval_loss", "mode": "min"}, "prune": "aggressive"}
    write("s.yaml", json.dumps(keys | {"limits": {"retries": 0}, "checkpoint": {"pause": True}}))
    done = cluster.run(*cluster.sweep())
    assert (done.returncode, "not be resumed" in done.stderr) == (0, False), done.stdout + done.stderr
    best = Results.load("runs/s").best
    assert starts_of(best, node=1) > 1
    own = ("quiet_trainer.py", "hand", '{"learning_rate": 0.01}')
    result = json.loads((best.dir / "output/result.json").read_text())
    assert result == by_hand(*isolated(sys.executable, *TORCHRUN, *own))


def test_a_node_that_joins_gets_a_gang_and_the_others_stay_warm(cluster):
    script = """
        import os, time
        from pathlib import Path

        def train(trial):
            Path(f"gang-{os.environ['NODE']}-{os.getppid()}").touch()
            while trial.params["x"] > 4 and not list(Path().glob("gang-5-*")):
                time.sleep(0.1)
            time.sleep(0.3)
            trial.report({"loss": trial.params["x"]})
    """
    write("train.py", script)
    keys = "space: {x: {int: [1, 24]}}\nprune: none\nobjective: {metric: loss, mode: min}"
    write("s.yaml", f"trainable: train.py:train\n{keys}")
    driver = cluster.start(*cluster.sweep(), stderr=subprocess.PIPE, text=True)
    wait_until(lambda: driver.poll() is not None or len(list(Path().glob("runs/s/trials/*"))) >= 6)
    assert "PENDING" in wait_until(lambda: cluster.python(PENDING_GROUPS).strip())  # for an autoscaler
    cluster.add_node(5)
    try:
        said = driver.communicate(timeout=300)[1]
    finally:
        cluster.nodes.pop(5).close()
    assert driver.returncode == 0, said
    assert sorted(file.name[:6] for file in Path().glob("gang-*")) == ["gang-2", "gang-3", "gang-5"]
    wait_until(lambda: cluster.python(f"{CONNECT}print(ray.cluster_resources()['CPU'])").strip() == "2.0")


def test_a_built_in_task_is_paused_on_nodes_that_share_no_folder_and_scores_as_on_one(cluster, stores):
    params = {"model": {"layers": 1, "hidden": 16, "heads": 2}, "data": "generated", "steps": 300}
    keys = {"trainable": "pair_classification", "params": params | {"dropout": 0, "lr": 3e-4}}
    keys |= {"objective": {"metric": "eval_loss", "mode": "min"}}
    spread = {"parallel": {"data": 2, "zero": 1}, "storage": {"checkpoints": BUCKET}}
    write("s.yaml", json.dumps(keys | spread))
    folder = cluster.hidden / "built-in"
    driver = cluster.start(*cluster.sweep("--dir", folder))
    wait_until(lambda: driver.poll() or any(one.stat().st_size for one in folder.glob("*/*/*.jsonl")), 300)
    driver.terminate()
    assert (driver.wait(120), Results.load(folder).trials[0].state) == (130, "paused")
    done = cluster.run(*cluster.sweep("--dir", folder))
    assert done.returncode == 0, done.stdout + done.stderr
    assert Results.load(folder).best.score == pytest.approx(Sweep(**keys).run().best.score, abs=1e-5)


def test_nodes_that_share_nothing_with_servers_for_all_stores_and_a_node_that_is_replaced(
    cluster, stores, monkeypatch
):
    monkeypatch.chdir(cluster.hidden)
    study = "postgresql://postgres:sesame-db@127.0.0.1/postgres"
    storage = {"study": study, "tracking": "http://ann:sesame-ml@127.0.0.1:5000", "checkpoints": BUCKET}
    project(
        f"trainable: train.py:train\nparams: {{steps: 60}}\nspace: {{x: [1, 2]}}\nprune: none\n"
        f"checkpoint: {{every: 0.5s}}\nlimits: {{retries: 0}}\nstorage: {json.dumps(storage)}"
    )
    driver = cluster.start(*cluster.sweep(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    wait_until(
        lambda: (
            driver.poll() is not None
            or b'"checkpoint":{' in b"".join(map(Path.read_bytes, Path().glob("runs/s/study.journal")))
        )
    )
    cluster.nodes.pop(3).close()
    cluster.add_node(4)
    said = driver.communicate(timeout=300)[0]
    assert driver.returncode == 0, said

    results = Results.load("runs/s")
    assert [trial.score for trial in results.trials] == [104, 105]
    logs = "".join(results.best.log(rank).read_text() for rank in range(2))
    assert "on node 4 local rank 0" in logs
    assert "from step 1 on node 4" not in logs
    assert not list(Path().glob("runs/s/trials/*/checkpoints"))
    assert ("sesame" in said, holders_of("sesame", "runs")) == (False, [])
    assert holders_of("sesame-", cluster.hidden.parent / "artifacts") == []
    seen = cluster.python(f"""
import mlflow, optuna
(name,) = optuna.get_all_study_names(url := {study.replace("postgresql:", "postgresql+psycopg:")!r})
client = mlflow.MlflowClient({results.tracking_uri!r})
print(optuna.load_study(study_name=name, storage=url).best_value)
print(len(client.get_metric_history({results.best.mlflow_run_id!r}, "loss")))
""")
    assert seen.split() == ["104.0", "60"]
