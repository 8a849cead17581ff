"""Real and stored weights, in and out."""

import argparse
import json
import math
from pathlib import Path

import pytest
import torch
import transformers

from sweeps.core.evaluations import EvaluationPlan
from sweeps.core.messages import Order
from sweeps.own.search_spaces import Layout
from tests.support import read_rows, shared, write

from .test_export import save_base

TP2 = Layout(tensor=2)
SIZES = {"family": "megatron-bert", "layers": 2, "hidden": 16, "heads": 4}
PAIRS = {"model": SIZES, "data": "generated", "dropout": 0, "save_model": True, "steps": 0}


def weights_of(outcome):
    return transformers.AutoModelForSequenceClassification.from_pretrained(outcome.dir / "model").state_dict()


def write_old_checkpoint(weights, version):
    """As Megatron-LM wrote a BERT at 2 tensor ranks, before megatron-core."""
    for rank in range(2):
        encoder = {
            f"final_layernorm.{kind}": weights[f"bert.encoder.ln.{kind}"] for kind in ("weight", "bias")
        }
        for layer in range(2):
            for kind in ("weight", "bias"):

                def get(name, axis=None, layer=layer, kind=kind, rank=rank):
                    whole = weights[f"bert.encoder.layer.{layer}.{name}.{kind}"]
                    return whole if axis is None or axis >= whole.ndim else whole.chunk(2, axis)[rank]

                parts = [
                    get(f"attention.self.{name}", 0).unflatten(0, (2, 4))
                    for name in ("query", "key", "value")
                ]
                tensors = {
                    "input_layernorm": get("attention.ln"),
                    "attention.query_key_value": torch.stack(parts, {0: 0, 1: 2, 3: 1}[version]).flatten(
                        0, 2
                    ),
                    "attention.dense": get("attention.output.dense", 1),
                    "post_attention_layernorm": get("ln"),
                    "mlp.dense_h_to_4h": get("intermediate.dense", 0),
                    "mlp.dense_4h_to_h": get("output.dense", 1),
                }
                encoder |= {
                    f"layers.{layer}.{name}.{kind}": tensor.clone() for name, tensor in tensors.items()
                }
        words = weights["bert.embeddings.word_embeddings.weight"]
        embedding = {
            "word_embeddings": {
                "weight": torch.nn.functional.pad(words, (0, 0, 0, 128 - len(words))).chunk(2)[rank]
            },
            "position_embeddings": {"weight": weights["bert.embeddings.position_embeddings.weight"]},
            "tokentype_embeddings": {"weight": weights["bert.embeddings.token_type_embeddings.weight"]},
        }
        pooler = {f"dense.{kind}": weights[f"bert.pooler.dense.{kind}"] for kind in ("weight", "bias")}
        model = {
            "language_model": {"embedding": embedding, "encoder": encoder, "pooler": pooler},
            "lm_head": {"dense.weight": torch.zeros(16, 16)},
        }
        state = {"args": argparse.Namespace(fp16=True), "checkpoint_version": version, "model": model}
        torch.save(state, write(f"old/iter_0000500/mp_rank_{rank:02}/model_optim_rng.pt", ""))
    return write("old/latest_checkpointed_iteration.txt", "500\n").parent.absolute()


@pytest.mark.heavy
def test_megatron_checkpoints_load_under_another_layout(runner):
    constant = PAIRS | {"lr": 0.1, "schedule": "constant"}
    weights = weights_of(runner.run("pair_classification", constant | {"steps": 1}, "megatron", TP2))
    runner.run("pair_classification", constant | {"steps": 2}, "megatron", TP2, orders=[Order.SUSPEND])
    (saved,) = runner.folder.glob("store/*/checkpoints/step-1/megatron")

    def loaded(folder):
        params = PAIRS | {"checkpoint": str(folder), "seed": 5}
        return weights_of(runner.run("pair_classification", params, "megatron", Layout(pipeline=2)))

    torch.testing.assert_close(loaded(saved), weights, atol=0, rtol=0)
    body = {name: weight for name, weight in weights.items() if name.startswith("bert.")}
    for version in (0, 1, 3):
        again = loaded(write_old_checkpoint(weights, version))
        torch.testing.assert_close({name: again[name] for name in body}, body, atol=0, rtol=0)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("backend", "name", "layout"),
    [
        ("deepspeed", "distilbert/distilgpt2", Layout()),
        ("megatron", "HuggingFaceTB/SmolLM2-135M-Instruct", Layout(pipeline=2)),
        ("megatron", "distilbert/distilgpt2", TP2),
    ],
)
def test_language_models_agree_with_plain_transformers(runner, backend, name, layout):
    wikitext, lambada = shared("data/wikitext/wiki.valid.tokens"), shared("data/lambada/lambada_test.jsonl")
    count = 16 if "gpt2" in name else 3
    text = "".join(wikitext.read_text().splitlines(keepends=True)[:40])
    params = {
        "model": name,
        "data": str(wikitext),
        "wikitext": str(Path("slice.txt").absolute()),
        "lambada": str(lambada),
        "split": "1,0",
        "steps": 0,
        "max_length": 128,
        "eval_stride": 48,
        "eval_examples": count,
        "eval_batch_size": 2,
        "prompts": ["The capital of France is"],
        "sample_tokens": 4,
        "save_model": True,
    }
    Path("slice.txt").write_text(text)
    outcome = runner.run("causal_lm", params, backend, layout)

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    tokens, losses, done = torch.tensor(tokenizer(text).input_ids), [], 0
    for start in range(0, 48 * count, 48):
        window = tokens[start : start + 129]
        each = torch.nn.functional.cross_entropy(
            model(window[None, :-1]).logits[0], window[1:], reduction="none"
        )
        losses += each[done - start :].tolist()
        done = start + len(each)
    assert outcome.series("wikitext_perplexity") == [
        pytest.approx(math.exp(sum(losses) / len(losses)), rel=1e-4)
    ]
    right = 0
    for row in read_rows(lambada)[:count]:
        context, _, word = row["text"].rpartition(" ")
        context, word = tokenizer(context).input_ids, tokenizer(f" {word}").input_ids
        guesses = model(torch.tensor([(context + word)[-129:-1]])).logits[0].argmax(-1)
        right += guesses[-len(word) :].tolist() == word
    assert outcome.series("lambada_accuracy") == [pytest.approx(right / count)]
    assert right or count == 3

    prompt = tokenizer(params["prompts"], return_tensors="pt")
    greedy = tokenizer.decode(model.generate(**prompt, max_new_tokens=4, do_sample=False)[0, -4:])
    assert json.loads((outcome.dir / "artifacts/samples.json").read_text())[0]["text"] == greedy
    exported = transformers.AutoModelForCausalLM.from_pretrained(outcome.dir / "model", dtype=torch.float32)
    torch.testing.assert_close(exported(**prompt).logits, model(**prompt).logits)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("task", "data", "family", "own"),
    [
        ("pair_classification", "glue/RTE", "llama", {}),
        ("pair_classification", "glue/WNLI", "gpt2", {}),
        ("causal_lm", "wikitext/wiki.valid.tokens", "gpt2", {"eval_examples": 8}),
        (
            "process_reward",
            "math_shepherd/math_shepherd_sample.jsonl",
            "llama",
            {"max_length": 512, "split": "9,1"},
        ),
    ],
)
def test_each_task_trains_on_real_files(runner, task, data, family, own):
    model = {"family": family, "layers": 2, "hidden": 32, "heads": 4}
    params = {
        "model": model,
        "data": str(shared(f"data/{data}")),
        "steps": 10,
        "lr": 3e-3,
        "batch_size": 8,
        **own,
    }
    losses = runner.run(task, params, "megatron", TP2, evaluations=EvaluationPlan()).series("eval_loss")
    assert len(set(losses)) == 10
    assert all(map(math.isfinite, losses))
    assert task != "causal_lm" or losses[-1] < losses[0] - 0.3


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("task", "family", "layout", "settings"),
    [
        ("causal_lm", "llama", TP2, {"pad_token_id": 220}),  # a space
        ("causal_lm", "llama", Layout(tensor=2, sequence=True), {"pad_token_id": 220}),
        ("causal_lm", "gpt2", TP2, {"embd_pdrop": 1.0, "attn_pdrop": 0.0, "resid_pdrop": 0.0}),
        ("pair_classification", "bert", TP2, {"classifier_dropout": 1.0}),
    ],
)
def test_megatron_honours_settings_that_its_own_models_lack(runner, task, family, layout, settings):
    """Dropping everything is the one dropout that two backends draw alike."""
    params = {"model": save_base(family, **settings), "data": "generated", "max_length": 32, "batch_size": 4}
    params |= {"steps": 2, "log_interval": 1} | ({"split": "1,0"} if task == "causal_lm" else {})
    own = runner.run(task, params, "megatron", layout)
    plain = runner.run(task, params, "deepspeed", Layout(data=2))
    for name in ("loss", "grad_norm"):
        assert own.series(name) == pytest.approx(plain.series(name), rel=1e-5)
