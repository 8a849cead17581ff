"""Every task on every backend and layout, against the plain Hugging Face model in one process."""

import functools
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

from sweeps.core.messages import Order
from sweeps.core.scoring.objective import Objective
from sweeps.core.task import Target
from sweeps.own.search_spaces import Layout
from trainables import TASKS
from trainables.data.batches import epoch_batches
from trainables.models.architecture import Architecture
from trainables.models.memory import estimate
from trainables.tasks.causal_lm.workload import LmWorkload
from trainables.tasks.pair_classification.workload import PairWorkload
from trainables.tasks.process_reward.workload import RewardWorkload

from .running import repeatable

WORKLOADS = {"pair_classification": PairWorkload, "causal_lm": LmWorkload, "process_reward": RewardWorkload}
MODELS = {
    "bert": ("pair_classification", {"family": "bert"}),
    "megatron-bert": ("pair_classification", {"family": "megatron-bert"}),
    "gpt2-classifier": ("pair_classification", {"family": "gpt2"}),
    "llama-classifier": ("pair_classification", {"family": "llama"}),
    "gpt2": ("causal_lm", {"family": "gpt2"}),
    "llama": ("causal_lm", {"family": "llama"}),
    "llama-reward": ("process_reward", {"family": "llama", "tied": True}),
}
CURRENT = {family: ("causal_lm", {"family": family}) for family in ("qwen2", "qwen3", "mistral", "gemma")}
CURRENT["qwen3-classifier"] = ("pair_classification", {"family": "qwen3"})
ALL = MODELS | CURRENT
FEW = ("bert", "gpt2", "llama-reward")
REST = [model for model in ALL if model not in FEW]

# By backend: each layout with the models that it runs. Layouts that differ only in `zero` or `sequence`
# share a gang, so they stand together.
QUICK = {
    "deepspeed": [
        (Layout(tensor=2), MODELS),
        (Layout(tensor=2, zero=1), ["llama"]),
        *((Layout(data=2, zero=zero), ["gpt2"]) for zero in range(4)),
        (Layout(pipeline=2), FEW),
        (Layout(context=2), FEW),
    ],
    "megatron": [
        (Layout(tensor=2), FEW),
        (Layout(tensor=2, sequence=True), FEW),
        *((Layout(data=2, zero=zero), ["llama"]) for zero in range(2)),
        (Layout(pipeline=2, virtual_pipeline=2), FEW),
    ],
}
WIDE = {
    "deepspeed": [
        (Layout(), [*FEW, *CURRENT]),
        (Layout(tensor=2), CURRENT),
        (Layout(pipeline=2), REST),
        (Layout(context=2), REST),
        (Layout(data=2, zero=3), CURRENT),
        *((Layout(tensor=2, data=2, zero=zero), ["bert", "llama", "qwen3"]) for zero in range(4)),
        (Layout(pipeline=2, data=2, zero=1), FEW),
        (Layout(tensor=2, context=2, zero=1), ["llama"]),
    ],
    "megatron": [
        (Layout(), [*FEW, *CURRENT]),
        (Layout(tensor=2), REST),
        (Layout(tensor=2, sequence=True), CURRENT),
        (Layout(data=2, zero=1), CURRENT),
        (Layout(pipeline=2), ALL),
        (Layout(tensor=2, pipeline=2, data=2, zero=1, sequence=True), [*FEW, "qwen3"]),
    ],
}


def params_of(model, layout):
    task, sizes = ALL[model]
    grouped = {"kv_heads": 2} if sizes["family"] not in ("bert", "megatron-bert", "gpt2") else {}
    own = {} if task == "pair_classification" else {"split": "9,1", "eval_examples": 5}
    return {
        "model": {"layers": 4, "hidden": 16, "heads": 4, "ffn": 24, "positions": 64, **sizes, **grouped},
        "data": "generated",
        "max_length": 29,
        "dropout": 0,
        "lr": 1e-3,
        "betas": [0.8, 0.95],
        "schedule": "constant",
        "weight_decay": 0.1,
        "clip_norm": 0.3,
        "batch_size": 6,
        "micro_batch_size": 4 if layout.data == 1 else 2,
        "eval_batch_size": 256,
        "steps": 10,
        "log_interval": 1,
        **own,
    }


def is_supported(backend, layout, model):
    task = TASKS[ALL[model][0]]
    problems = task.check(task.params(**params_of(model, layout)), Target(backend, layout, "cpu"))
    return all(problem.is_harmless for problem in problems)


def cases():
    for table, marks in ((QUICK, ()), (WIDE, pytest.mark.heavy)):
        for backend, rows in table.items():
            for layout, models in rows:
                name = "-".join(f"{k}{int(v)}" for k, v in vars(layout).items() if v != getattr(Layout(), k))
                supported = [model for model in models if is_supported(backend, layout, model)]
                for model, check in [*((one, "parity") for one in supported), (supported[-1], "resume")]:
                    yield pytest.param(
                        backend, layout, model, check, marks=marks, id=f"{backend}-{name}-{model}-{check}"
                    )


def tensors(arrays):
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def loss_of(model, batch, inputs):
    labels = batch.pop("labels")
    logits = model(**batch).logits[..., inputs.get("rewards", slice(None))]
    return torch.nn.functional.cross_entropy(logits.flatten(0, -2), labels.flatten())


@functools.cache
def plain_training(name, inputs_json):
    """Ten steps of the plain model. It shares the tokenised examples and their order with the product."""
    task, inputs = ALL[name][0], json.loads(inputs_json)
    workload = WORKLOADS[task](
        SimpleNamespace(), TASKS[task].params(**params_of(name, Layout())), inputs, None
    )
    config = transformers.AutoConfig.for_model(**inputs["config"] | {"pad_token_id": inputs.get("pad_id")})
    config.update({key: 0.0 for key in config.to_dict() if key.endswith(("drop", "dropout", "dropout_prob"))})
    is_classifier = task == "pair_classification"
    factory = (
        transformers.AutoModelForSequenceClassification
        if is_classifier
        else transformers.AutoModelForCausalLM
    )
    torch.manual_seed(1234)
    model = factory.from_config(config)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim == n], "weight_decay": d}
        for n, d in ((2, 0.1), (1, 0))
    ]
    optimizer = torch.optim.AdamW(groups, lr=1e-3, betas=(0.8, 0.95))
    curves = {"loss": [], "grad_norm": []}
    for indices in epoch_batches(workload.train.lengths, 6, 1234, 0)[:10]:
        loss = loss_of(model, tensors(workload.train.arrays(indices)), inputs)
        loss.backward()
        curves["loss"].append(loss.item())
        curves["grad_norm"].append(torch.nn.utils.clip_grad_norm_(model.parameters(), 0.3).item())
        optimizer.step()
        optimizer.zero_grad()
    dev = (
        workload._split("dev")
        if task != "process_reward"
        else type(workload.train)(Path(inputs["tokens"], "dev"))
    )
    batch = tensors(dev.arrays(np.arange(len(dev.lengths))))
    return curves, loss_of(model.eval(), dict(batch), inputs).item(), batch, factory


@pytest.mark.parametrize(("backend", "layout", "model", "check"), list(cases()))
def test_contract(runner, backend, layout, model, check):
    task, params = ALL[model][0], params_of(model, layout)
    if check == "resume":
        # With dropout and recomputation on, so the undisturbed run also shows that those draw alike.
        params |= {"dropout": 0.1, "steps": 4}
        run = functools.partial(runner.run, task, params | {"recompute": True}, backend, layout)
        first = run(orders=[Order.CONTINUE, Order.SUSPEND])
        second = run(curve=first.curve_at_checkpoint(2, Objective("loss", "min")), dir=first.dir)
        assert repeatable(first) + repeatable(second) == repeatable(run())
        assert first.series("grad_norm") == pytest.approx(
            runner.run(task, params, backend, layout).series("grad_norm")[:2], abs=1e-5
        )
        return
    outcome = runner.run(task, params | {"save_model": True}, backend, layout)
    inputs = runner.prepare(task, params)
    curves, eval_loss, dev, factory = plain_training(model, json.dumps(inputs))
    assert max(curves["grad_norm"]) > 0.3
    for name, values in curves.items():
        assert outcome.series(name) == pytest.approx(values, abs=1e-5, rel=0), name
    assert outcome.series("eval_loss")[-1] == pytest.approx(eval_loss, abs=1e-5)
    exported = factory.from_pretrained(outcome.dir / "model")
    assert loss_of(exported, dict(dev), inputs).item() == pytest.approx(eval_loss, abs=1e-5)

    target, checked = Target(backend, layout, "cpu"), TASKS[task].params(**params)
    estimated = estimate(Architecture.of(inputs["config"]), checked, target, task != "pair_classification")
    for kind in ("weights", "optimizer"):  # the 2 KB are Megatron's alignment of its optimiser's shards
        assert outcome.series(f"held_{kind}")[0] == pytest.approx(estimated[kind], rel=0.05, abs=2000), kind
