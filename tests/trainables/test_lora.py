"""LoRA on every layout that has it, against plain transformers with PEFT in one process."""

import functools
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from sweeps.own.trainables.data.batches import epoch_batches
from sweeps.own.trainables.tasks.causal_lm.documents import generated_documents

from sweeps import Sweep
from sweeps.core.messages import Order
from sweeps.core.scoring.objective import Objective
from sweeps.core.task import Target
from sweeps.decision.export import export
from sweeps.own.search_spaces import Layout
from sweeps.own.trainables import TASKS, merge_adapter
from tests.simulation import Watcher
from tests.support import plan, refusal

from .running import repeatable
from .test_contract import WORKLOADS, loss_of, tensors
from .test_export import save_base

TASK_OF = {"bert": "pair_classification", "qwen2": "pair_classification", "mistral": "process_reward"}
TP2, ZERO3 = Layout(tensor=2), Layout(data=2, zero=3)
FAMILIES = ("bert", "llama", "qwen2", "qwen3", "mistral", "gemma", "gemma2", "gemma3_text")
CASES = [
    *(pytest.param(TP2, family, id=f"tensor-{family}") for family in ("bert", "qwen3")),
    *(
        pytest.param(layout, family, marks=pytest.mark.heavy, id=f"{name}-{family}")
        for name, layout, families in [
            ("tensor", TP2, [one for one in FAMILIES if one not in ("bert", "qwen3")]),
            *((f"zero{zero}", Layout(data=2, zero=zero), ["bert", "llama"]) for zero in range(4)),
            ("context", Layout(context=2), ["llama"]),
            ("one", Layout(), [*FAMILIES, "gpt2"]),
            *((f"tensor-zero{zero}", Layout(tensor=2, data=2, zero=zero), ["qwen3"]) for zero in (1, 3)),
        ]
        for family in families
    ),
]


def settings(family, **lora):
    task = TASK_OF.get(family, "causal_lm")
    torch.manual_seed(0)
    return task, {
        "model": save_base(family, initializer_range=0.2),
        "lora": {"rank": 3, **lora},
        "data": "generated",
        "max_length": 29,
        "dropout": 0,
        "lr": 1e-2,
        "schedule": "constant",
        "clip_norm": 0.3,
        "batch_size": 6,
        "micro_batch_size": 2,
        "eval_batch_size": 256,
        "steps": 6,
        "log_interval": 1,
        "save_model": True,
        **({} if task == "pair_classification" else {"split": "9,1", "eval_examples": 5}),
    }


def plain_base(task, params, inputs):
    config = transformers.AutoConfig.from_pretrained(params["model"])
    config.update({key: 0.0 for key in config.to_dict() if key.endswith(("drop", "dropout", "dropout_prob"))})
    factory = transformers.AutoModelForCausalLM
    if task == "pair_classification":
        factory, config.pad_token_id = transformers.AutoModelForSequenceClassification, inputs["pad_id"]
    return factory, factory.from_pretrained(params["model"], config=config, dtype=torch.float32)


@pytest.mark.parametrize(("layout", "family"), CASES)
def test_lora_agrees_with_peft(runner, layout, family):
    import peft

    task, params = settings(family)
    outcome = runner.run(task, params, "deepspeed", layout)
    inputs = runner.prepare(task, params)
    workload = WORKLOADS[task](SimpleNamespace(), TASKS[task].params(**params), inputs, None)
    torch.manual_seed(1234)
    factory, base = plain_base(task, params, inputs)
    config = peft.LoraConfig(
        task_type="SEQ_CLS" if task == "pair_classification" else "CAUSAL_LM",
        r=3,
        lora_alpha=6,
        target_modules="all-linear",
        modules_to_save=["classifier", "pooler.dense"]
        if family == "bert"
        else None,  # its base has no pooler
        fan_in_fan_out=family == "gpt2",
    )
    model = peft.get_peft_model(base, config)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.ndim == n], "weight_decay": d} for n, d in ((2, 0.01), (1, 0))
    ]
    optimizer, curves = torch.optim.AdamW(groups, lr=1e-2), {"loss": [], "grad_norm": []}
    for indices in epoch_batches(workload.train.lengths, 6, 1234, 0)[:6]:
        loss = loss_of(model, tensors(workload.train, indices, inputs), inputs)
        loss.backward()
        curves["loss"].append(loss.item())
        curves["grad_norm"].append(torch.nn.utils.clip_grad_norm_(trained, 0.3).item())
        optimizer.step()
        optimizer.zero_grad()
    for name, values in curves.items():
        assert outcome.series(name) == pytest.approx(values, abs=1e-5, rel=0), name

    dev = workload.dev
    batch, score = tensors(dev, np.arange(len(dev.lengths)), inputs), outcome.series("eval_loss")[-1]
    folder = shutil.copytree(outcome.dir / "model", Path("model"))
    adapted = peft.PeftModel.from_pretrained(plain_base(task, params, inputs)[1], folder)
    assert merge_adapter(folder) == []
    for exported in (adapted, factory.from_pretrained(folder)):
        assert loss_of(exported, dict(batch), inputs).item() == pytest.approx(score, abs=1e-5)


@pytest.mark.parametrize(
    ("layout", "family"),
    [
        (TP2, "bert"),
        *(
            pytest.param(layout, "gemma", marks=pytest.mark.heavy)  # its output layer is tied
            for layout in (TP2, Layout(data=2, zero=2), ZERO3, Layout())
        ),
        pytest.param(Layout(tensor=2, data=2, zero=3), "bert", marks=pytest.mark.heavy),
    ],
)
def test_a_kept_base_and_a_pause_change_nothing(runner, layout, family):
    task, params = settings(family, dropout=0.1)
    params |= {"dropout": 0.1, "recompute": True, "steps": 4, "save_model": False}
    params["deepspeed"] = {"zero_optimization": {"stage3_param_persistence_threshold": 0}}
    run = functools.partial(runner.run, task, params, "deepspeed", layout)
    fresh = run()
    targets = ["query"] if family == "bert" else ["down_proj"]
    pruned = params | {"seed": 1, "lora": {"rank": 2, "targets": targets}}
    other = runner.run(task, pruned, "deepspeed", layout, orders=[Order.CONTINUE, Order.CONTINUE, Order.STOP])
    first = run(orders=[Order.CONTINUE, Order.SUSPEND])
    second = run(curve=first.curve_at_checkpoint(2, Objective("loss", "min")), dir=first.dir)
    assert repeatable(first) + repeatable(second) == repeatable(fresh) != repeatable(other)
    reads = [outcome.series("held_model_reads")[0] for outcome in (fresh, other, first)]
    assert reads == [1, 0, 0]
    file = max(runner.folder.glob("store/*/checkpoints/step-2/**/*model_states.pt"), key=os.path.getmtime)
    names = torch.load(file, weights_only=False)["module"]
    assert {"lora_" in name or "modules_to_save" in name for name in names} == {True}


def test_a_base_that_is_replaced_is_freed_under_zero_3(runner):
    for family, is_first in (("llama", True), ("qwen3", False)):  # a rank freezes what its first trial leaves
        task, params = settings(family)
        params |= {"steps": 1, "save_model": False}
        outcome = runner.run(task, params, "deepspeed", ZERO3, new_ranks=is_first)
    assert outcome.series("held_strays") == [0]


@pytest.mark.heavy
def test_a_base_is_not_kept_for_a_trial_that_offloads_it(runner):
    task, params = settings("llama")
    offload = {"zero_optimization": {"offload_param": {"device": "cpu"}}}
    plain = runner.run(task, params, "deepspeed", ZERO3)
    offloaded = runner.run(task, params | {"deepspeed": offload}, "deepspeed", ZERO3)
    assert offloaded.series("held_model_reads") == [1]
    assert offloaded.series("loss") == pytest.approx(plain.series("loss"), abs=1e-5)


@pytest.mark.heavy
@pytest.mark.parametrize("layout", [TP2, ZERO3])
def test_a_kept_base_in_bf16_changes_nothing(runner, layout):
    task, params = settings("llama")
    fresh, again = (runner.run(task, params | {"precision": "bf16"}, "deepspeed", layout) for _ in range(2))
    assert (repeatable(fresh), again.series("held_model_reads")) == (repeatable(again), [0])
    assert "Merging rounds the weights" in merge_adapter(again.dir / "model")[0]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("layout", "family"), [(TP2, "gemma2"), (TP2, "gemma3_text"), (ZERO3, "gemma3_text"), (ZERO3, "bert")]
)
def test_all_weights_of_a_base_in_bf16_train_as_on_one_rank(runner, layout, family):
    task, params = settings(family)
    params |= {"lora": None, "lr": 1e-3}
    split, whole = (runner.run(task, params, "deepspeed", one) for one in (layout, Layout()))
    for name in ("loss", "grad_norm"):
        assert split.series(name) == pytest.approx(whole.series(name), abs=1e-5)


def test_the_memory_estimate_counts_the_adapter(runner):
    task, params = settings("llama", rank=40, targets="q_proj, down_proj")
    outcome = runner.run(task, params | {"steps": 1, "save_model": False}, "deepspeed", TP2)
    estimate = TASKS[task].memory(TASKS[task].params(**params), Target("deepspeed", TP2, "cpu"))
    assert outcome.series("held_weights") == [estimate["weights"] + estimate["frozen_weights"]]
    assert outcome.series("held_optimizer") == [estimate["optimizer"]] == [2 * 40 * (16 + 8) * 8]


@pytest.mark.heavy
def test_a_base_that_changed_is_not_merged_and_a_fresh_one_is_at_once(runner):
    task, params = settings("llama")
    folder = runner.run(task, params, "deepspeed", TP2).dir / "model"
    save_base("llama")
    assert "no longer the one that the adapter was trained on" in refusal(merge_adapter, folder)
    params["model"] = {"family": "llama", "layers": 1, "hidden": 16, "heads": 2}
    outcome = runner.run(task, params, "deepspeed", TP2)
    again = params | {"model": str(outcome.dir / "model"), "lora": None, "steps": 0}
    assert runner.run(task, again, "deepspeed", TP2).series("eval_loss") == pytest.approx(
        outcome.series("eval_loss")[-1:], abs=1e-5
    )


SWEEP = """
    trainable: causal_lm
    params: {model: {family: llama, layers: 2, hidden: 16, heads: 2}, data: generated}
    space: {lora.rank: [4, 8], lora.targets: [all-linear, "q_proj,v_proj"]}
    objective: {metric: eval_loss, mode: min}
"""


def test_its_settings_are_axes():
    assert len({trial["memory"]["optimizer"] for trial in plan(SWEEP)["trials"]}) == 4


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("backend=megatron", "Use `backend: deepspeed`"),
        ("parallel.pipeline=2", "does not go with params.lora"),
        ("space={lora.targets: ['q_proj v_prj']}", "Did you mean `v_proj`?"),
        ("space={lora.targets: [lm_head]}", "no linear layer of the model's blocks"),
    ],
)
def test_what_it_cannot_do_is_refused_by_the_plan(option, expected):
    assert expected in refusal(plan, SWEEP, option)


def test_the_recipes_profile_for_gpus_plans_anywhere():
    planned = Sweep.from_file("smollm_lora.yaml", "gpu").plan()
    assert len(planned["trials"]) == 12


@pytest.mark.heavy
def test_the_recipe_exports_an_adapter_and_a_model_that_both_score_answer_and_stop():
    import peft

    options = [
        "space={lr: [3e-3], lora.rank: [4]}",
        "params.steps=12",
        "params.eval_examples=4",
        "prune=none",
    ]
    results = Sweep.from_file("smollm_lora.yaml", "cpu", options).run()
    chats = [chat.messages for chat in generated_documents(400, 0, as_chats=True).documents[360:364]]
    for name, factory in (
        ("adapter", peft.AutoPeftModelForCausalLM),
        ("model", transformers.AutoModelForCausalLM),
    ):
        assert export(results, results.best, Path(name), Watcher(), merge=name == "model") == []
        model = factory.from_pretrained(name, dtype=torch.float32)
        tokenizer, losses = transformers.AutoTokenizer.from_pretrained(name), []
        for chat in chats:
            prompt = tokenizer.apply_chat_template(chat[:1], add_generation_prompt=True, return_tensors="pt")
            tokens, given = (
                tokenizer.apply_chat_template(chat, return_tensors="pt").input_ids,
                prompt.input_ids.shape[1],
            )
            logits = model(tokens).logits[0, given - 1 : -1]
            losses += torch.nn.functional.cross_entropy(logits, tokens[0, given:], reduction="none").tolist()
        assert np.mean(losses) == pytest.approx(results.best.score, abs=1e-5)
        *answer, last = model.generate(**prompt, max_new_tokens=40)[0, given:].tolist()
        assert (set(json.loads(tokenizer.decode(answer))), last) == (
            {"to", "from", "item"},
            tokenizer.eos_token_id,
        )
