"""Device assignment, on Ray's logical accelerators."""

import os
import sys
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.scheduling import cluster, node_info
from sweeps.scheduling.gpus import torch_failure
from tests.support import LOSS, refusal, sweep, write

from . import functions
from .functions import facts


@pytest.mark.parametrize(
    ("resource", "variable"), [("GPU", "CUDA_VISIBLE_DEVICES"), ("NPU", "ASCEND_RT_VISIBLE_DEVICES")]
)
@pytest.mark.heavy
def test_eight_accelerators_hold_two_disjoint_gangs_of_four(monkeypatch, resource, variable):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", f'{{"CPU": 2, "GPU": 0, "{resource}": 8}}')
    monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("NCCL_DEBUG", "INFO")
    keys = {"space": {"x": range(8)}, "params": {"together": 2}, "env": {"MINE": 1}}
    results = Sweep(trainable=functions.meet, ranks=4, objective=LOSS, **keys).run()
    assert [trial.state for trial in results.trials] == ["completed"] * 8
    gangs = set()
    for trial in results.trials:
        envs = [facts(trial.dir, rank)["env"] for rank in range(4)]
        assert [(env["RANK"], env["LOCAL_RANK"], env["WORLD_SIZE"]) for env in envs] == [
            (str(rank), str(rank), "4") for rank in range(4)
        ]
        assert {(env["HOME"], env["NCCL_DEBUG"], env["MINE"]) for env in envs} == {
            (str(Path.home()), "INFO", "1")
        }
        ((devices, port),) = {(env[variable], env["MASTER_PORT"]) for env in envs}
        gangs.add((devices, port, facts(trial.dir)["rank"]))
    devices, ports, _ = zip(*gangs, strict=True)
    assert len(gangs) == len(set(ports)) == 2
    assert sorted(devices) == ["0,1,2,3", "4,5,6,7"]


@pytest.mark.heavy
def test_gangs_of_several_sizes_get_aligned_blocks_in_order_even_if_ray_sets_no_variable(monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 7}')
    monkeypatch.setenv("RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "8,9,10,11,12,13,14")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "8,9,10,11,12,13,14")
    keys = {"space": {"parallel.data": [1, 2, 4]}, "params": {"together": 3, "x": 0}}
    results = Sweep(trainable=functions.meet, objective=LOSS, **keys).run()
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        assert {facts(trial.dir)["env"][name] for trial in results.trials} == {"8,9,10,11", "12,13", "14"}


@pytest.mark.parametrize(("first", "said"), [("sweeps", "['0', '1']"), ("os", "instead of ROCR_VISIBLE")])
def test_ray_reads_amd_cards_under_slurm_only_with_our_variable(first, said):
    code = f"""
import {first}
from ray._private.accelerators import AMDGPUAcceleratorManager
print(AMDGPUAcceleratorManager.get_current_process_visible_accelerator_ids())
"""
    env = os.environ | {"ROCR_VISIBLE_DEVICES": "4,5", "CUDA_VISIBLE_DEVICES": "4,5"}
    done = sweep("-c", code.replace("sweeps", "sweeps.scheduling"), program=[sys.executable], env=env)
    assert said in done.stdout + done.stderr


def test_many_gangs_each_start_once_on_the_devices_that_the_caller_allows(monkeypatch):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 4}')
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    keys = {"space": {"x": range(40)}, "params": {"together": 4}}
    results = Sweep(trainable=functions.meet, objective=LOSS, **keys).run()
    gangs = {(facts(t.dir)["env"]["CUDA_VISIBLE_DEVICES"], facts(t.dir)["rank"]) for t in results.trials}
    assert sorted(device for device, _ in gangs) == list("4567")


@pytest.mark.heavy
def test_an_existing_cluster_is_used_by_its_address_and_left_running(monkeypatch):
    import ray

    write("train.py", "import os\ndef train(t): t.report({'loss': len(os.environ['CUDA_VISIBLE_DEVICES'])})")
    write("s.yaml", "trainable: train.py:train\nranks: 2\nobjective: {metric: loss, mode: min}")
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 2}')
    with cluster.running(cluster.find_hardware()):
        monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 0}')
        monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        done = sweep("run", "s.yaml", "--address", ray.get_runtime_context().gcs_address)
        assert done.returncode == 0, done.stderr
        assert "with loss 3.0000" in done.stdout
        assert ray.cluster_resources()["GPU"] == 2


@pytest.fixture
def cards(monkeypatch, tmp_path):
    """An nvidia-smi that lists three, on a machine whose torch has no CUDA."""
    import torch

    if torch.cuda.is_available():
        pytest.skip("needs a torch that can use no GPU")
    script = '#!/bin/sh\ncase "$*" in *--id=GPU-b) echo "B, 2";; *) printf "A, 1\\nB, 2\\nC, 3\\n";; esac'
    write(tmp_path / "bin/nvidia-smi", script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 2}')
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("visible", "mebibytes"), [(None, 1), ("2,1", 2), ("2", 3), ("GPU-b", 2), ("", None)]
)
def test_the_memory_is_that_of_the_smallest_visible_card(cards, monkeypatch, visible, mebibytes):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert node_info.rank_memory("gpu") == (mebibytes and mebibytes * 2**20)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "keys",
    [
        {
            "trainable": "pair_classification",
            "params": {"data": "generated", "model": {"layers": 1, "hidden": 8, "heads": 2}},
        },
        {"trainable": functions.descend},
        {"command": "train.py"},
    ],
    ids=["built-in", "function", "command"],
)
def test_a_gpu_sweep_whose_torch_has_no_cuda_starts_no_trial(cards, keys):
    write("train.py", "print('step 1/1 loss 1')")
    said = refusal(Sweep(objective=LOSS, **keys).run, "s")
    assert ("Torch not compiled with CUDA" in said, "resources.device=cpu" in said) == (True, True), said
    assert {trial.state for trial in Results.load("s").trials} == {"pending"}


def test_code_that_may_not_use_torch_is_not_held_to_it(cards, tmp_path):
    write(tmp_path / "packages/jax/__init__.py", "")
    assert torch_failure(None, {"PYTHONPATH": str(tmp_path / "packages")}, needs_torch=False) is None
    write("train.sh", "")
    plan = Sweep(command="bash train.sh", objective=LOSS)._plan(cluster.find_hardware(), None, to_run=True)
    assert not plan.trainable.runs_in_known_python


ONE_CARD = """
import torch

cuda = torch.cuda
cuda.init, cuda.device_count = lambda: None, lambda: 1
cuda.get_device_name, cuda.get_device_capability = lambda card: "Tesla V100", lambda card: {capability}
cuda.get_arch_list = lambda: ["sm_75", "sm_80"]
"""


@pytest.mark.parametrize(
    ("capability", "cause"),
    [
        ((7, 0), "has no kernels for the Tesla V100, which is sm_70. It is built for sm_75 sm_80"),
        ((8, 6), None),
    ],
    ids=["too old", "only busy"],
)
def test_a_card_on_which_cuda_starts_must_also_run_a_kernel(cards, tmp_path, capability, cause):
    """This torch fails at any launch, whatever it is told of its cards."""
    write(tmp_path / "packages/sitecustomize.py", ONE_CARD.format(capability=capability))
    failure = torch_failure(None, {"PYTHONPATH": str(tmp_path / "packages")}, needs_torch=True)
    assert (failure and failure.cause.split(" ", 2)[2]) == cause
    assert not failure or "older CUDA" in failure.fix
