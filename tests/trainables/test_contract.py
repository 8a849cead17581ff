"""Every task on every backend and layout, against the plain Hugging Face model in one process."""

import functools
import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from scipy import stats
from sklearn.metrics import f1_score, matthews_corrcoef
from sweeps.own.trainables.data.batches import epoch_batches
from sweeps.own.trainables.data.sequences import LabelledExamples
from sweeps.own.trainables.models.architecture import Architecture
from sweeps.own.trainables.models.memory import estimate
from sweeps.own.trainables.tasks.causal_lm.workload import LmWorkload
from sweeps.own.trainables.tasks.pair_classification.workload import PairWorkload
from sweeps.own.trainables.tasks.process_reward.workload import RewardWorkload

from sweeps.core.messages import Order
from sweeps.core.scoring.objective import Objective
from sweeps.core.task import Target
from sweeps.own.search_spaces import Layout
from sweeps.own.trainables import TASKS

from .injection import QUICK_SAVES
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
    **{family: ("causal_lm", {"family": family}) for family in ("qwen2", "qwen3", "mistral", "gemma")},
    "qwen3-classifier": ("pair_classification", {"family": "qwen3"}),
    "bert-regression": ("pair_classification", {"family": "bert"}),
    "llama-multi_label": ("pair_classification", {"family": "llama"}),
}
PROBLEMS = ["bert-regression", "llama-multi_label"]
FEW = ["bert", "gpt2", "llama-reward"]
CURRENT = ["qwen2", "qwen3", "mistral", "qwen3-classifier"]
REST = ["megatron-bert", "gpt2-classifier", "llama-classifier", "llama", *CURRENT]

GPT2 = ["gpt2", "gpt2-classifier"]
GEMMA = ["gemma"]
CLASSIFIERS = ["bert", "megatron-bert", "gpt2-classifier", "llama-classifier", "qwen3-classifier", *PROBLEMS]

# By backend: a layout, the models that are run on it, and those that it refuses. It accepts all others.
# The last model that is run is also resumed.
QUICK = {
    "deepspeed": [
        (
            Layout(tensor=2),
            ["bert", "megatron-bert", "llama-classifier", *PROBLEMS, "llama", "llama-reward"],
            GPT2,
        ),
        (Layout(tensor=2, zero=1), ["llama"], GPT2),
        *((Layout(data=2, zero=zero), ["gpt2"], []) for zero in range(4)),
        (Layout(pipeline=2), PROBLEMS + FEW, GEMMA),
        (Layout(context=2), ["gpt2", "llama-reward"], GEMMA + CLASSIFIERS),
    ],
    "megatron": [
        (Layout(tensor=2), PROBLEMS + FEW, GEMMA),
        (Layout(tensor=2, sequence=True), FEW, GEMMA),
        *((Layout(data=2, zero=zero), ["llama"], GEMMA) for zero in range(2)),
        (Layout(pipeline=2, virtual_pipeline=2), PROBLEMS + FEW, GEMMA),
    ],
}
WIDE = {
    "deepspeed": [
        (Layout(), FEW + GEMMA + CURRENT, []),
        (Layout(tensor=2), GEMMA + CURRENT, GPT2),
        (Layout(pipeline=2), REST, GEMMA),
        (Layout(context=2), ["llama", "qwen2", "qwen3", "mistral"], GEMMA + CLASSIFIERS),
        (Layout(data=2, zero=3), GEMMA + CURRENT + PROBLEMS, []),
        *((Layout(tensor=2, data=2, zero=zero), ["bert", "llama", "qwen3"], GPT2) for zero in range(4)),
        (Layout(pipeline=2, data=2, zero=1), FEW, GEMMA),
        (Layout(tensor=2, context=2, zero=1), ["llama"], GPT2 + GEMMA + CLASSIFIERS),
    ],
    "megatron": [
        (Layout(), FEW + CURRENT, GEMMA),
        (Layout(tensor=2), REST, GEMMA),
        (Layout(tensor=2, sequence=True), CURRENT, GEMMA),
        (Layout(data=2, zero=1), CURRENT + PROBLEMS, GEMMA),
        (Layout(pipeline=2), FEW + REST, GEMMA),
        (Layout(tensor=2, pipeline=2, data=2, zero=1, sequence=True), [*FEW, "qwen3"], GEMMA),
    ],
}
UNSUPPORTED = {
    "deepspeed": [
        Layout(tensor=2, sequence=True),
        Layout(pipeline=2, virtual_pipeline=2),
        Layout(pipeline=2, tensor=2),
        Layout(pipeline=2, context=2),
        *(Layout(pipeline=2, data=2, zero=zero) for zero in (2, 3)),
    ],
    "megatron": [Layout(context=2), *(Layout(data=2, zero=zero) for zero in (2, 3))],
}


def params_of(model, layout):
    task, sizes = MODELS[model]
    grouped = {"kv_heads": 2} if sizes["family"] not in ("bert", "megatron-bert", "gpt2") else {}
    own = {} if task == "pair_classification" else {"split": "9,1", "eval_examples": 5}
    own |= {"problem": model.partition("-")[2]} if model in PROBLEMS else {}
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


def name_of(backend, layout):
    changed = (f"{key}{int(value)}" for key, value in vars(layout).items() if value != getattr(Layout(), key))
    return "-".join([backend, *changed])


def cases():
    """In the tables' order, so that the cases of one gang follow each other."""
    for table, marks in ((QUICK, ()), (WIDE, pytest.mark.heavy)):
        for backend, rows in table.items():
            for layout, models, _ in rows:
                for model, check in [*((one, check_parity) for one in models), (models[-1], check_resume)]:
                    name = f"{name_of(backend, layout)}-{model}-{check.__name__.removeprefix('check_')}"
                    yield pytest.param(backend, layout, model, check, marks=marks, id=name)


def refusals():
    for backend, unsupported in UNSUPPORTED.items():
        by_layout = {layout: refused for layout, _, refused in QUICK[backend] + WIDE[backend]}
        for layout, refused in (by_layout | dict.fromkeys(unsupported, MODELS)).items():
            yield pytest.param(backend, layout, set(refused), id=name_of(backend, layout))


@pytest.mark.parametrize(("backend", "layout", "refused"), list(refusals()))
def test_a_layout_refuses_these_models_and_no_others(backend, layout, refused):
    def is_refused(model):
        task = TASKS[MODELS[model][0]]
        problems = task.check(task.params(**params_of(model, layout)), Target(backend, layout, "cpu"))
        return not all(problem.is_harmless for problem in problems)

    assert set(filter(is_refused, MODELS)) == refused


def tensors(examples, indices, inputs):
    """As transformers takes them."""
    arrays = examples.arrays(indices)
    if "labels" in inputs:
        wanted = examples.wanted[indices]
        arrays["labels"] = wanted if inputs["problem"] == "single_label" else wanted.astype(np.float32)
    elif "rewards" in inputs:
        arrays = LabelledExamples.arrays(examples, indices)
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def loss_of(model, batch, inputs):
    if "labels" in inputs:  # transformers tells the problem from the model's configuration and the labels
        return model(**batch).loss
    labels = batch.pop("labels")
    logits = model(**batch).logits[..., inputs.get("rewards", slice(None))]
    return torch.nn.functional.cross_entropy(logits.flatten(0, -2), labels.flatten())


@functools.cache
def plain_training(name, inputs_json):
    """Ten steps of the plain model. It shares the tokenised examples and their order with the product."""
    task, inputs = MODELS[name][0], json.loads(inputs_json)
    workload = WORKLOADS[task](
        SimpleNamespace(), TASKS[task].params(**params_of(name, Layout())), inputs, None
    )
    config = transformers.AutoConfig.for_model(**inputs["config"] | {"pad_token_id": inputs.get("pad_id")})
    config.num_labels = len(inputs.get("labels", "01"))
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
        loss = loss_of(model, tensors(workload.train, indices, inputs), inputs)
        loss.backward()
        curves["loss"].append(loss.item())
        curves["grad_norm"].append(torch.nn.utils.clip_grad_norm_(model.parameters(), 0.3).item())
        optimizer.step()
        optimizer.zero_grad()
    batch = tensors(workload.dev, np.arange(len(workload.dev.lengths)), inputs)
    return curves, loss_of(model.eval(), dict(batch), inputs).item(), batch, factory


def reference_metrics(model, dev, inputs):
    logits, labels = model(**dev).logits.detach().numpy(), dev["labels"].numpy()
    if inputs["problem"] == "regression":
        return {
            "pearson": stats.pearsonr(logits[:, 0], labels)[0],
            "spearman": stats.spearmanr(logits, labels)[0],
        }
    if inputs["problem"] == "multi_label":
        return {f"{mean}_f1": f1_score(labels, logits > 0, average=mean) for mean in ("micro", "macro")}
    return {"mcc": matthews_corrcoef(labels, logits.argmax(1))}


def check_resume(runner, task, params, backend, layout, model):
    """With dropout and recomputation on, so the undisturbed run also shows that those draw alike."""
    params |= {"dropout": 0.1, "steps": 4}
    run = functools.partial(runner.run, task, params | {"recompute": True}, backend, layout)
    first = run(orders=[Order.CONTINUE, Order.SUSPEND], patches=QUICK_SAVES if backend == "megatron" else {})
    second = run(curve=first.curve_at_checkpoint(2, Objective("loss", "min")), dir=first.dir)
    assert repeatable(first) + repeatable(second) == repeatable(run())
    not_recomputed = runner.run(task, params | {"steps": 2}, backend, layout)
    assert first.series("grad_norm") == pytest.approx(not_recomputed.series("grad_norm"), abs=1e-5)


def check_parity(runner, task, params, backend, layout, model):
    outcome = runner.run(task, params | {"save_model": True}, backend, layout)
    inputs = runner.prepare(task, params)
    curves, eval_loss, dev, factory = plain_training(model, json.dumps(inputs))
    assert max(curves["grad_norm"]) > 0.3
    for name, values in curves.items():
        assert outcome.series(name) == pytest.approx(values, abs=1e-5, rel=0), name
    assert outcome.series("eval_loss")[-1] == pytest.approx(eval_loss, abs=1e-5)
    exported = factory.from_pretrained(outcome.dir / "model")
    assert model not in PROBLEMS or exported.config.problem_type.startswith(params["problem"])
    if task == "pair_classification":
        for name, value in reference_metrics(exported, dev, inputs).items():
            assert outcome.series(name)[-1] == pytest.approx(value, abs=1e-3), name
    assert loss_of(exported, dict(dev), inputs).item() == pytest.approx(eval_loss, abs=1e-5)

    target, checked = Target(backend, layout, "cpu"), TASKS[task].params(**params)
    estimated = estimate(Architecture.of(inputs["config"]), checked, target, task != "pair_classification")
    for kind in ("weights", "optimizer"):  # the 2 KB are Megatron's alignment of its optimiser's shards
        assert outcome.series(f"held_{kind}")[0] == pytest.approx(estimated[kind], rel=0.05, abs=2000), kind


@pytest.mark.parametrize(("backend", "layout", "model", "check"), list(cases()))
def test_contract(runner, backend, layout, model, check):
    check(runner, MODELS[model][0], params_of(model, layout), backend, layout, model)
