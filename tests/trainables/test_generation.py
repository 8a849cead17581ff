"""Answers to the dev prompts, against `generate` on the export."""

import json
import math
from pathlib import Path

import pytest
import torch
import transformers
from sweeps.own.trainables.data.sequences import LabelledExamples
from sweeps.own.trainables.tasks.causal_lm.documents import Columns, read_corpus
from sweeps.own.trainables.tasks.causal_lm.questions import read_questions

from sweeps import Sweep
from sweeps.core.evaluations import EvaluationPlan
from sweeps.core.messages import Order
from sweeps.core.scoring.curve import Curve, Report
from sweeps.core.scoring.objective import Objective
from sweeps.own.search_spaces import Layout
from tests.support import refusal, write, write_rows

from .test_export import save_base
from .test_language_data import decoded, first_example

heavy = pytest.mark.heavy
EXACT = Objective("exact_match", "max")
SIZES = {"layers": 2, "hidden": 32, "heads": 4}
TP2, DP2 = Layout(tensor=2), Layout(data=2)


def data(as_chats=False):
    """The answer is the prompt's last letter, from one to three times. The prompts differ in length."""

    def rows(lengths):
        pairs = [
            (f"{'.' * length}{letter}", letter * (1 + n))
            for length in lengths
            for n, letter in enumerate("abc")
        ]
        if not as_chats:
            return [{"prompt": prompt, "response": answer} for prompt, answer in pairs]
        turns = [zip(("user", "assistant"), pair, strict=True) for pair in pairs]
        return [{"messages": [{"role": role, "content": text} for role, text in own]} for own in turns]

    dev = rows([1, 4, 7])
    dev[0] |= {} if as_chats else {"response": "never"}
    files = {"train": write_rows("train.jsonl", rows(range(8))), "dev": write_rows("dev.jsonl", dev)}
    return {name: str(file.absolute()) for name, file in files.items()}


def answers_of(outcome):
    return json.loads((outcome.dir / "artifacts/answers.json").read_text())


def generated(folder, rows, most):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model, texts = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), []
    for row in rows:
        if "messages" in row:
            prompt = tokenizer.apply_chat_template(
                row["messages"][:-1], add_generation_prompt=True, tokenize=False
            )
        tokens = torch.tensor([tokenizer(row.get("prompt") or prompt).input_ids])
        made = model.generate(tokens, max_new_tokens=most, do_sample=False)[0, tokens.shape[1] :]
        texts.append(tokenizer.decode(made, skip_special_tokens=True))
    return texts


@pytest.mark.parametrize(
    ("backend", "layout", "family", "more"),
    [
        ("deepspeed", TP2, "llama", {"lora": {"rank": 8}}),
        ("deepspeed", Layout(data=2, zero=3), "gpt2", {}),
        ("megatron", TP2, "llama", {}),
        ("megatron", DP2, "gpt2", {}),
        pytest.param("deepspeed", Layout(), "gemma", {"recompute": True}, marks=heavy),
        pytest.param("deepspeed", Layout(data=2, zero=3), "qwen3", {"lora": {"rank": 8}}, marks=heavy),
        pytest.param("deepspeed", Layout(tensor=2, data=2, zero=1), "qwen2", {}, marks=heavy),
        pytest.param("megatron", Layout(tensor=2, data=2, zero=1), "qwen3", {"recompute": True}, marks=heavy),
    ],
)
def test_the_answers_are_those_of_generate_on_the_export(runner, backend, layout, family, more):
    model = SIZES | {"family": family} | ({} if family == "gpt2" else {"kv_heads": 2})
    params = {"model": model, "data": data(), "max_length": 24, "batch_size": 24, "eval_batch_size": 2}
    params |= {"steps": 25, "lr": 2e-2, "dropout": 0, "save_model": True, **more}
    outcome = runner.run("causal_lm", params, backend, layout, curve=Curve(EXACT))
    rows = list(map(json.loads, Path("dev.jsonl").read_text().splitlines()))
    expected = generated(outcome.dir / "model", rows, most=12)
    assert [one["text"] for one in answers_of(outcome)] == expected
    assert len(set(expected)) > 1 or more.get("lora")
    right = sum(text == row["response"] for text, row in zip(expected, rows, strict=True))
    assert outcome.series("exact_match")[-1] == right / 9


@pytest.mark.parametrize(
    "family", ["llama", pytest.param("falcon", marks=heavy), pytest.param("bloom", marks=heavy)]
)
def test_chats_end_at_the_templates_token_and_generating_changes_no_step(runner, family):
    params = {"model": save_base(family, stops=[256]), "data": data(as_chats=True), "batch_size": 24}
    params |= {"steps": 40, "lr": 3e-2, "dropout": 0.1, "save_model": True, "max_new_tokens": 7}
    outcome = runner.run("causal_lm", params, "deepspeed", DP2, curve=Curve(EXACT))
    rows = list(map(json.loads, Path("dev.jsonl").read_text().splitlines()))
    answers = answers_of(outcome)
    assert [one["text"] for one in answers] == generated(outcome.dir / "model", rows, most=7)
    assert (answers[1]["prompt"], answers[1]["reference"]) == (".b", "bb")
    assert min(len(one["text"]) for one in answers) < 7
    plain = runner.run("causal_lm", params, "deepspeed", DP2)
    assert (plain.series("loss"), plain.series("exact_match")) == (outcome.series("loss"), [])
    assert plain.series("eval_loss") == pytest.approx(outcome.series("eval_loss"))


def test_a_rung_answers_only_its_sample_and_only_if_the_objective_needs_it(runner):
    write("m.py", "def count(predictions, rows):\n    return {'rows': len(rows)}")
    params = {"model": SIZES, "data": "generated_chats", "split": "9,1", "steps": 4, "max_new_tokens": 2}
    params |= {"metrics": f"{Path('m.py').absolute()}:count"}
    options = {"evaluations": EvaluationPlan((50,), rows=16)}
    curve = Curve(Objective("rows", "max"))
    pruned = runner.run("causal_lm", params, "deepspeed", DP2, curve=curve, orders=[Order.STOP], **options)
    assert (pruned.series("sample/rows"), len(answers_of(pruned))) == ([16], 16)
    assert "rows" in next(one.sample for one in pruned.of(Report) if one.sample).errors
    by_loss = runner.run(
        "causal_lm", params, "deepspeed", DP2, curve=Curve(Objective("eval_loss", "min")), **options
    )
    assert (by_loss.series("sample/rows"), by_loss.series("rows"), len(answers_of(by_loss))) == ([], [40], 40)


def test_a_prompt_that_fills_the_models_positions_loses_its_start(runner):
    rows = [{"prompt": "x" * length, "response": "yes"} for length in (3, 12, 40)]
    params = {
        "model": SIZES,
        "data": dict.fromkeys(("train", "dev"), str(write_rows("d.jsonl", rows).absolute())),
    }
    outcome = runner.run(
        "causal_lm", params | {"max_length": 16, "steps": 0}, "deepspeed", DP2, curve=Curve(EXACT)
    )
    assert [one["row"] for one in answers_of(outcome)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"parallel": {"pipeline": 2}}, "parallel.pipeline is 2, and such a layout cannot generate"),
        ({"parallel": {"context": 2}}, "parallel.context is 2, and such a layout cannot generate"),
        ({"backend": "megatron", "parallel": {"tensor": 2, "sequence": True}}, "sequence is on, and such"),
        (
            {"params": {"model": SIZES, "data": "generated"}},
            "exact_match scores answers",
        ),
        ({"params": {"model": SIZES, "data": "generated_chats", "split": "1,0"}}, "gives dev no weight"),
    ],
)
def test_what_cannot_generate_is_refused_only_where_it_would_have_to(keys, expected):
    keys = {"trainable": "causal_lm", "params": {"model": SIZES, "data": "generated_chats"}} | keys
    by_loss = {"metric": "eval_loss", "mode": "min"}
    assert Sweep(**keys, objective=by_loss).plan()["trials"]
    for objective in (EXACT.to_json(), by_loss | {"require": "exact_match > 0.5"}):
        assert expected in refusal(Sweep(**keys, objective=objective).plan)


@pytest.mark.parametrize(
    "row",
    [
        lambda answer: {"prompt": "Book", "response": answer},
        lambda answer: {"instruction": "Book", "output": answer},
        lambda answer: {
            "messages": [{"role": "user", "content": "Book"}, {"role": "assistant", "content": answer}]
        },
    ],
)
@pytest.mark.parametrize(
    ("answer", "text"), [({"to": "Zoë", "seats": 1}, '{"to": "Zoë", "seats": 1}'), (["a", 2], '["a", 2]')]
)
def test_an_answer_that_is_json_is_learnt_as_its_text(runner, row, answer, text):
    file = str(write_rows("d.jsonl", [row(answer)]).absolute())
    inputs = runner.prepare("causal_lm", {"model": SIZES, "data": {"train": file, "dev": file}})
    assert decoded(inputs, first_example(inputs)[1]).startswith(f"{text}<|end|>")
    assert read_questions(Path(inputs["tokens"]))[0].reference == text


@pytest.mark.parametrize("kind", ["text", "prompts", "chats"])
def test_the_loss_per_byte_counts_the_text_alone(runner, kind):
    """The tokenizer has a token for each byte. End tokens and a template's line breaks are no text."""
    turns = [{"role": role, "content": "héllo"} for role in ("user", "assistant") * 2]
    row = {
        "text": {"text": "héllo"},
        "prompts": {"prompt": "Say", "response": "héllo"},
        "chats": {"messages": turns},
    }
    file = str(write_rows("d.jsonl", [row[kind]] * 2).absolute())
    params = {"model": SIZES, "data": {"train": file, "dev": file}, "steps": 0}
    outcome = runner.run("causal_lm", params, "deepspeed", DP2)
    labels, size = {"text": (13, 11), "prompts": (14, 12), "chats": (32, 24)}[kind]
    if kind != "text":
        dev = LabelledExamples(Path(runner.prepare("causal_lm", params)["tokens"], "dev"))
        assert dev.targets(torch.arange(len(dev)).numpy()) == labels
    (per_token,), (per_byte,) = outcome.series("eval_loss"), outcome.series("eval_loss_per_byte")
    assert math.isclose(per_byte, per_token * labels / size)


def test_a_list_of_spans_is_an_answer_in_a_column_and_a_text_in_a_chat():
    spans, columns = [{"type": "text", "text": "Oslo"}], Columns()
    (pair,) = read_corpus(
        write_rows("p.jsonl", [{"prompt": "Where", "response": spans}]), columns, None
    ).documents
    turns = [{"role": "user", "content": "Where"}, {"role": "assistant", "content": spans}]
    (chat,) = read_corpus(write_rows("c.jsonl", [{"messages": turns}]), columns, None).documents
    assert (pair.response, chat.messages[1]["content"]) == ('[{"type": "text", "text": "Oslo"}]', "Oslo")
