"""Schedules, and the configuration that a GPU would get."""

import json
import math
import os
import subprocess
import sys
import types

import pytest
import torch
import transformers
from sweeps.own.trainables.backends import BACKENDS
from sweeps.own.trainables.backends.deepspeed.config import deepspeed_config
from sweeps.own.trainables.backends.megatron import cpu_shim
from sweeps.own.trainables.backends.megatron.config import Setup
from sweeps.own.trainables.models.architecture import Architecture
from sweeps.own.trainables.models.memory import estimate
from sweeps.own.trainables.params import TrainingParams
from sweeps.own.trainables.schedule import Schedule

from sweeps.checking import doctor
from sweeps.core.hardware import c_compiler
from sweeps.core.task import Target
from sweeps.own.search_spaces import Layout
from sweeps.own.trainables import TASKS
from tests.support import write


def params(**given):
    return TrainingParams(model="any", **given)


@pytest.mark.parametrize(
    ("given", "rates"),
    [
        ({"schedule": "linear"}, [5, 4, 3, 2]),
        ({"schedule": "constant"}, [5, 5, 5, 5]),
        ({"schedule": "wsd", "decay_fraction": 1 / 3}, [5, 5, 5, 3]),
        ({"schedule": "cosine"}, [5, 3 + math.sqrt(2), 3, 3 - math.sqrt(2)]),
    ],
)
def test_schedules(given, rates):
    schedule = Schedule.of(
        params(lr=5, min_lr=1, warmup_steps=2, epochs=2, batch_size=4, **given), examples=9
    )
    assert [schedule.rate(step) for step in range(1, schedule.total + 1)] == pytest.approx([2.5, 5, *rates])


@pytest.mark.parametrize(("has_bf16", "precision"), [(True, "bf16"), (False, "fp16")])
def test_deepspeed_on_a_gpu(has_bf16, precision):
    chosen = params().precision_on("gpu", has_bf16, "llama")
    config = deepspeed_config(params(), Layout(tensor=8), transformers.LlamaConfig(), chosen, 1000)
    assert [name for name in ("fp16", "bf16") if config[name]["enabled"]] == [precision]
    assert (config["zero_optimization"]["stage"], config["tensor_parallel"]["autotp_size"]) == (1, 8)


def test_gemma_3_gets_no_fp16_unless_it_is_asked_for():
    assert [params().precision_on("gpu", has, "gemma3_text") for has in (True, False)] == ["bf16", "fp32"]
    assert params(precision="fp16").precision_on("gpu", False, "gemma3_text") == "fp16"


@pytest.mark.parametrize(
    ("layout", "trained", "bucket", "overlaps"),
    [
        (Layout(), 1000, None, False),
        (Layout(data=2), 1000, 1000, False),
        (Layout(data=2, zero=3), 7 * 10**9, 5 * 10**8, True),
    ],
)
def test_deepspeed_gets_no_larger_bucket_than_it_needs_and_no_timer(layout, trained, bucket, overlaps):
    from deepspeed.runtime.zero.config import get_zero_config
    from deepspeed.utils.config import get_timers_config

    config = deepspeed_config(params(), layout, transformers.LlamaConfig(), "bf16", trained)
    zero = get_zero_config(config)
    assert (zero.reduce_bucket_size if zero.contiguous_gradients else None, zero.overlap_comm) == (
        bucket,
        overlaps,
    )
    assert not get_timers_config(config).enabled


def test_the_estimate_counts_the_bucket():
    model = Architecture.of(transformers.LlamaConfig().to_dict())
    one, two = (
        estimate(model, params(), Target("deepspeed", Layout(data=data), "gpu"), True) for data in (1, 2)
    )
    assert two["gradients"] - one["gradients"] == 10**9


@pytest.mark.parametrize("backend", ["deepspeed", "megatron"])
def test_a_gpu_rank_avoids_the_attention_of_cudnn(backend):
    on_gpu, on_cpu = (
        TASKS["causal_lm"].environment(Target(backend, Layout(), one)) for one in ("gpu", "cpu")
    )
    assert (on_gpu["TORCH_CUDNN_SDPA_DEPRIORITIZED"], on_cpu) == ("1", {})


def test_tf32_is_off_until_the_variable_of_the_manual_asks_for_it():
    assert not torch.backends.cuda.matmul.allow_tf32
    command = [sys.executable, "-c", "import torch; print(torch.backends.cuda.matmul.allow_tf32)"]
    asking = os.environ | {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1"}
    assert subprocess.check_output(command, env=asking, text=True) == "True\n"


def test_the_users_deepspeed_configuration_is_merged_in():
    own = {
        "train_batch_size": "auto",
        "optimizer": {"type": "AdamW", "params": {"lr": "auto"}},
        "zero_optimization": {"offload_optimizer": {"device": "cpu"}},
        "fp16": {"enabled": "auto", "initial_scale_power": 8},
    }
    for given in (own, str(write("ds.json", json.dumps(own)))):
        config = deepspeed_config(
            params(deepspeed=given), Layout(data=2, zero=2), transformers.BertConfig(), "fp16", 1000
        )
        assert (
            config["zero_optimization"].items()
            >= {"stage": 2, "offload_optimizer": {"device": "cpu"}}.items()
        )
        assert config["fp16"] == {"enabled": True, "initial_scale_power": 8}
        assert not {"optimizer", "train_batch_size"} & config.keys()


@pytest.mark.parametrize("has_transformer_engine", [True, False])
def test_megatron_on_a_gpu(has_transformer_engine):
    model = Architecture.of(transformers.LlamaConfig(vocab_size=32001).to_dict())
    layout = Layout(tensor=4, pipeline=2, virtual_pipeline=2, data=2, zero=1, sequence=True)
    setup = Setup(model, params(), layout, "bf16", True, has_transformer_engine, has_compiler=True)
    expected = {
        "transformer_impl": "transformer_engine" if has_transformer_engine else "local",
        "apply_rope_fusion": has_transformer_engine,
        "bias_activation_fusion": True,
        "use_cpu_initialization": False,
        "overlap_p2p_comm": True,
        "params_dtype": torch.bfloat16,
    }
    assert setup.transformer().items() >= expected.items()
    assert setup.ddp() == {
        "grad_reduce_in_fp32": True,
        "use_distributed_optimizer": True,
        "overlap_grad_reduce": True,
    }
    assert setup.padded_vocab == 32256
    assert TASKS["causal_lm"].environment(Target("megatron", layout, "gpu")) == {
        "CUDA_DEVICE_MAX_CONNECTIONS": "1",
        "TORCH_CUDNN_SDPA_DEPRIORITIZED": "1",
    }


def test_megatron_does_without_its_compiled_fusions_where_there_is_no_c_compiler(monkeypatch):
    from megatron.core import jit

    assert jit.jit_fuser is torch.compile
    monkeypatch.setenv("CC", "absent")
    model = Architecture.of(transformers.LlamaConfig().to_dict())
    config = Setup(model, params(), Layout(), "bf16", True, False, c_compiler() is not None).transformer()
    assert [name for name, value in config.items() if "fusion" in name and value] == []
    assert "without its fusions" in next(doctor._compilers()).fix


@pytest.mark.parametrize(("major", "precision"), [(7, "fp16"), (8, "bf16")])
def test_auto_precision_takes_no_emulated_bf16(monkeypatch, major, precision):
    from sweeps.own.trainables.backends.deepspeed.engine import has_bf16

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: types.SimpleNamespace(major=major))
    monkeypatch.setattr(torch.cuda, "_check_bf16_tensor_supported", lambda _: True)
    assert torch.cuda.is_bf16_supported()  # which is what DeepSpeed asks
    assert params().precision_on("gpu", has_bf16("gpu"), "llama") == precision


def test_the_cpu_shim_refuses_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(RuntimeError, match="must not be installed"):
        cpu_shim.install()


@pytest.mark.parametrize(
    ("backend", "layout", "is_refused"),
    [
        ("deepspeed", Layout(tensor=2), False),
        ("deepspeed", Layout(pipeline=2), True),
        ("deepspeed", Layout(context=2), True),
        ("megatron", Layout(), True),
    ],
)
@pytest.mark.parametrize(
    "own", [{"model_type": "mistral"}, {"model_type": "qwen2", "use_sliding_window": True}]
)
def test_a_sliding_window_is_honoured_or_refused(own, backend, layout, is_refused):
    model = Architecture.of(own | {"sliding_window": 16})

    def causes(length):
        problems = BACKENDS[backend].problems(
            params(max_length=length), Target(backend, layout, "cpu"), model, False
        )
        return [problem.cause for problem in problems]

    assert ["sliding window of 16" in cause for cause in causes(17)] == [True] * is_refused
    assert causes(16) == []
