"""One rank on a real GPU. These need neither Ray nor a network, and skip where there is no GPU."""

from pathlib import Path

import pytest

from sweeps import Sweep
from sweeps.core.hardware import Hardware
from sweeps.core.messages import Ended, Entry, Order
from sweeps.core.scoring.objective import Objective
from sweeps.core.task import Target
from sweeps.own.search_spaces import Layout
from sweeps.own.trainables import TASKS
from sweeps.scheduling.gpus import local_gpus
from tests.support import LOSS, Gang, processes_in, write

pytestmark = [pytest.mark.heavy, pytest.mark.skipif(not local_gpus(), reason="needs a GPU")]

MODELS = {"pair_classification": "bert", "causal_lm": "llama"}


def run(gang, task, backend, params, device="gpu", **options):
    target = Target(backend, Layout(), device)
    inputs = TASKS[task].prepare(TASKS[task].params(**params), target, Path("cache").absolute()).inputs
    return gang.run(params, Layout(), inputs, **options)


@pytest.mark.parametrize("backend", ["deepspeed", "megatron"])
@pytest.mark.parametrize("task", MODELS)
def test_each_precision_follows_a_cpu_rank_and_resumes(task, backend):
    model = {"family": MODELS[task], "layers": 2, "hidden": 64, "heads": 4}
    params = {
        "model": model,
        "data": "generated",
        "steps": 20,
        "lr": 1e-3,
        "log_interval": 1,
        "dropout": 0,
        "max_length": 32,
    }
    with Gang(Entry(task=task), 1, ".") as gang:
        reference = run(gang, task, backend, params, "cpu", dir=Path("cpu").absolute()).series("loss")
    env = TASKS[task].environment(Target(backend, Layout(), "gpu"))
    with Gang(Entry(task=task), 1, ".", "gpu", env=env) as gang:
        for precision, tolerance in (("fp32", 1e-5), ("bf16", 1e-2), ("fp16", 2e-3)):
            whole = run(gang, task, backend, params | {"precision": precision})
            assert whole.ended == Ended(), whole.ended.error
            assert whole.series("loss") == pytest.approx(reference, abs=tolerance)

            dropping = params | {"precision": precision, "dropout": 0.1}
            whole = run(gang, task, backend, dropping)
            first = run(gang, task, backend, dropping, orders=[Order.CONTINUE] * 5 + [Order.PAUSE])
            step = first.events[-2].step
            rest = run(
                gang,
                task,
                backend,
                dropping,
                dir=first.dir,
                curve=first.curve_at_checkpoint(step, Objective("loss", "min")),
            )
            assert rest.ended == Ended(), rest.ended.error
            assert first.series("loss") + rest.series("loss") == pytest.approx(whole.series("loss"), rel=1e-3)


def test_running_out_of_memory_is_recognised_and_a_smaller_micro_batch_fits():
    model = {"family": "llama", "layers": 16, "hidden": 1024, "heads": 8}
    params = {
        "model": model,
        "data": "corpus.txt",
        "steps": 1,
        "max_length": 2048,
        "batch_size": 256,
        "eval_examples": 2,
    }
    params["data"] = str(write("corpus.txt", "a line of text that says little\n" * 40_000).absolute())
    with Gang(Entry(task="causal_lm"), 1, ".", "gpu") as gang:
        assert run(gang, "causal_lm", "deepspeed", params).ended.fault == "memory"
        fitted = params | {"micro_batch_size": 16}
        outcome = run(gang, "causal_lm", "deepspeed", fitted)
    assert outcome.ended == Ended(), outcome.ended.error
    estimate = TASKS["causal_lm"].memory(
        TASKS["causal_lm"].params(**fitted), Target("deepspeed", Layout(), "gpu")
    )
    assert 1 < outcome.series("peak_memory_mb")[0] * 2**20 / sum(estimate.values()) < 2


@pytest.mark.parametrize("launcher", ["torchrun", "deepspeed"])
def test_a_launcher_gives_its_worker_the_gangs_gpu(launcher, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    script = """
        import torch
        torch.distributed.init_process_group("nccl")
        torch.distributed.all_reduce(total := torch.ones(1, device="cuda"))
        print("step 1/1 loss", total.item(), "gpus", torch.cuda.device_count())
        torch.distributed.destroy_process_group()
    """
    sweep = Sweep(command=str(write("train.py", script)), launcher=launcher, objective=LOSS)
    with Gang(
        sweep._plan(Hardware(({"CPU": 1, "GPU": 1},)), None, True).trainable.entry(), 1, ".", "gpu"
    ) as gang:
        outcome = gang.run()
    assert (outcome.ended, outcome.series("gpus"), processes_in(".")) == (Ended(), [1], [])
