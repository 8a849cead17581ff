"""The matrix products of CPU ranks, through oneDNN."""

import os
from collections import Counter

import pytest
import torch
import transformers
from sweeps.own.trainables.backends import cpu_kernels, torch_internals
from sweeps.own.trainables.models.hugging_face import ModelSpec

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")


@pytest.fixture(autouse=True)
def usual_process(monkeypatch):
    monkeypatch.setattr(cpu_kernels, "_keep_freed_memory", lambda: None)
    monkeypatch.delenv("SWEEP_CPU_KERNELS", raising=False)
    yield
    torch_internals.multiply_with_onednn(False)


def counted(call):
    """Its result, and how many products oneDNN made."""
    with torch.profiler.profile() as profile:
        result = call()
    return result, Counter(event.name for event in profile.events())["mkldnn::_linear_pointwise"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.Linear(256, 192),
        lambda: torch.nn.Linear(256, 192, bias=False),
        lambda: transformers.pytorch_utils.Conv1D(192, 256),
    ],
)
def test_a_layer_and_its_gradients_go_through_onednn_and_stay_the_same(make):
    layer, inputs, scale = make(), torch.randn(4, 33, 256, requires_grad=True), torch.randn(4, 33, 192)

    def run():
        outputs = layer(inputs)
        return outputs, *torch.autograd.grad((outputs * scale).sum(), [inputs, *layer.parameters()])

    torch_internals.multiply_with_onednn(True)
    ours, products = counted(run)
    torch_internals.multiply_with_onednn(False)
    plain, none = counted(run)
    assert (products, none) == (3, 0)
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize(
    "multiply",
    [
        lambda x: x[:8] @ x,
        lambda x: x.bfloat16() @ x.bfloat16(),
        lambda x: x @ x[:, ::2],
        lambda x: x @ x[:1].expand(256, 256),
        lambda x: torch.addmm(x, x, x),
        lambda x: torch.addmm(x[0, :1], x, x),
        lambda x: torch.addmm(x[0], x, x, alpha=2),
    ],
)
def test_other_products_stay_with_torch(multiply):
    values = torch.randn(256, 256)
    plain = multiply(values)
    torch_internals.multiply_with_onednn(True)
    ours, products = counted(lambda: multiply(values))
    assert products == 0
    assert torch.equal(ours, plain)


def uses_onednn(cache, hidden=256):
    cpu_kernels.prepare(ModelSpec(transformers.BertConfig(hidden_size=hidden), None, True, 0, cache))
    return counted(lambda: torch.ones(256, 256) @ torch.ones(256, 256))[1] == 1


def test_a_sweep_keeps_what_it_measured_first(tmp_path, monkeypatch):
    assert cpu_kernels._onednn_gain() > 0
    monkeypatch.setattr(cpu_kernels, "_onednn_gain", iter([2.0, 1.0]).__next__)
    assert [uses_onednn(tmp_path / sweep) for sweep in "abab"] == [True, False, True, False]


def test_the_switch_and_a_narrow_model_leave_torch_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu_kernels, "_onednn_gain", lambda: 2.0)
    assert (uses_onednn(tmp_path), uses_onednn(tmp_path, hidden=64)) == (True, False)
    monkeypatch.setitem(os.environ, "SWEEP_CPU_KERNELS", "0")
    assert not uses_onednn(tmp_path)
