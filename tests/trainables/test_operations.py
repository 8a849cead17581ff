"""What a step would ask of a GPU, by counting its operations on a CPU rank."""

import json
import operator

import pytest

from sweeps.core.messages import Order
from sweeps.core.scoring.objective import Objective
from sweeps.own.search_spaces import Layout

from .running import repeatable

LLAMA = {"family": "llama", "layers": 4, "hidden": 16, "heads": 4, "ffn": 24, "vocab": 400}
PARAMETERS = 39
ONE = Layout()
USUAL = {"model": LLAMA, "data": "generated", "max_length": 64, "batch_size": 6, "steps": 4}


def operations(runner, task="causal_lm", backend="deepspeed", **params):
    """For each operator, the shapes of the inputs of each of its calls in one step."""
    outcome = runner.run(task, USUAL | params, backend, ONE, counts=True)
    return json.loads((outcome.dir / "operations.json").read_text())


def count(calls, *names):
    return sum(len(calls.get(name, ())) for name in names)


@pytest.mark.parametrize(("precision", "reads"), [("fp32", 3), ("bf16", 6)])
def test_a_step_reads_few_values_from_the_device(runner, precision, reads):
    assert 2 <= count(operations(runner, precision=precision), "item", "is_nonzero", "nonzero") <= reads


def test_mixed_precision_on_one_rank_neither_searches_nor_buckets_each_gradient(runner):
    calls = operations(runner, precision="bf16")
    assert count(calls, "linalg_vector_norm") >= PARAMETERS
    assert count(calls, "isfinite", "amax") < PARAMETERS / 2
    assert count(calls, "copy_") < 1.5 * PARAMETERS  # into the flat gradient for Adam


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_on_one_rank_learns_exactly_what_deepspeed_alone_would(runner, precision):
    params = USUAL | {"precision": precision, "micro_batch_size": 2, "lr": 1e-2, "log_interval": 1}
    alone = {"sweeps.own.trainables.backends.deepspeed.internals._has_plain_zero": operator.not_}
    buckets = {"deepspeed": {"zero_optimization": {"contiguous_gradients": True}}}
    ours = runner.run("causal_lm", params, "deepspeed", ONE)
    assert repeatable(ours) == repeatable(
        runner.run("causal_lm", params | buckets, "deepspeed", ONE, patches=alone)
    )


def test_megatron_bert_gets_fused_attention_and_ends_on_the_first_token(runner):
    model = LLAMA | {"family": "megatron-bert"}
    calls = operations(runner, "pair_classification", model=model)
    assert (count(calls, "scaled_dot_product_attention"), count(calls, "softmax")) == (4, 0)
    assert [shapes[0][1] == 1 for shapes in calls["gelu"]] == [False, False, False, True]


@pytest.mark.parametrize("backend", ["deepspeed", "megatron"])
def test_a_language_model_has_no_mask_few_logits_and_a_fused_adam(runner, backend):
    calls = operations(runner, "process_reward", backend)
    attentions = calls["scaled_dot_product_attention"]
    assert [mask for _, _, _, mask, *_ in attentions] == [[]] * 4
    (rows, _, length, _), ((labels, _), *_) = attentions[0][0], calls["cross_entropy_loss"][0]
    assert labels < rows * length / 4
    assert count(calls, "_fused_adamw_") == 2


def test_a_checkpoint_of_megatrons_unfused_adam_resumes(runner):
    params = USUAL | {"lr": 1e-2, "log_interval": 1}
    unfused = {"sweeps.own.trainables.backends.megatron.internals.fuse_adam": id}
    first = runner.run(
        "causal_lm", params, "megatron", ONE, patches=unfused, orders=[Order.CONTINUE, Order.SUSPEND]
    )
    curve = first.curve_at_checkpoint(2, Objective("loss", "min"))
    second = runner.run("causal_lm", params, "megatron", ONE, curve=curve, dir=first.dir)
    whole = runner.run("causal_lm", params, "megatron", ONE).series("loss")
    assert first.series("loss") + second.series("loss") == pytest.approx(whole, abs=1e-5)
