"""Chats and instructions: which text is learnt, and what the plan says of them."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sweeps.own.trainables.data.batches import IGNORED
from sweeps.own.trainables.data.sequences import LabelledExamples

from sweeps import Sweep
from tests.support import plan, refusal, write, write_rows
from tests.sweeps.hooked import python_of

from .test_language_data import decoded, prepared

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
TURNS = [("user", "Hi"), ("assistant", "Yes?"), ("user", "Hi"), ("assistant", "Hi")]
MESSAGES = [{"role": role, "content": text} for role, text in TURNS]
SHARE_GPT = [{"from": {"user": "human"}.get(role, "gpt"), "value": text} for role, text in TURNS]
LEARNT = "User:\nHi<|end|>\nAssistant:\n[Yes?<|end|>\n]User:\nHi<|end|>\nAssistant:\n[Hi<|end|>\n]"
PROMPT = "{% if add_generation_prompt %}a:{% endif %}"
SHORT = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|end|>{% endfor %}" + PROMPT


def examples_of(inputs):
    """Each one's tokens, and for each of those whether it is learnt. A last one that is not is missing."""
    stored = LabelledExamples(Path(inputs["tokens"], "train"))
    for index in range(len(stored)):
        arrays = stored.arrays(np.array([index]))
        tokens, labels = arrays["input_ids"][0].tolist(), arrays["labels"][0].tolist()
        assert all(label in (token, IGNORED) for token, label in zip(tokens[1:], labels, strict=False))
        last = [labels[-1]] * (labels[-1] != IGNORED)
        yield tokens + last, [False, *(label != IGNORED for label in labels)]


def learnt(runner, data, template=None, **params):
    """The text of each example, with what is learnt in brackets."""
    file = write_rows("d.jsonl", [data]) if isinstance(data, dict) else data
    own = {"chat_template": str(write("t.jinja", template).absolute())} if template else {}
    inputs = prepared(runner, "causal_lm", file, **own, **params)
    return [
        "".join(
            f"[{decoded(inputs, [token])}]" if is_learnt else decoded(inputs, [token])
            for token, is_learnt in zip(*example, strict=False)
        ).replace("][", "")
        for example in examples_of(inputs)
    ]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("d.jsonl", lambda frame, name: frame.to_json(name, orient="records", lines=True)),
        ("d.json.gz", lambda frame, name: frame.to_json(name, orient="records")),
        ("d.csv", pd.DataFrame.to_csv),
        ("d.tsv", lambda frame, name: frame.map(json.dumps).to_csv(name, sep="\t")),
        ("d.parquet", pd.DataFrame.to_parquet),
    ],
)
@pytest.mark.parametrize("row", [{"messages": MESSAGES}, {"conversations": SHARE_GPT}])
def test_each_answer_is_learnt_with_its_end_token(runner, row, name, save):
    save(pd.DataFrame([row]), name)
    assert learnt(runner, name) == [LEARNT]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"system": "S", "messages": MESSAGES[:2]}, "s:S|u:Hi|a:[Yes?|]"),
        ({"messages": MESSAGES[:3]}, "u:Hi|a:[Yes?|]"),
        ({"messages": [MESSAGES[0], MESSAGES[1] | {"weight": 0}, *MESSAGES[2:]]}, "u:Hi|a:Yes?|u:Hi|a:[Hi|]"),
        ({"prompt": MESSAGES[:3], "completion": MESSAGES[3:]}, "u:Hi|a:Yes?|u:Hi|a:[Hi|]"),
        (
            {"messages": [{"role": "User", "content": [{"type": "text", "text": "Q"}]}, MESSAGES[1]]},
            "u:Q|a:[Yes?|]",
        ),
        ({"instruction": "Do", "input": "it", "output": "Ok"}, "u:Do\n\nit|a:[Ok|]"),
        ({"instruction": "Do", "context": "it", "system": "S", "response": "Ok"}, "s:S|u:Do\n\nit|a:[Ok|]"),
        ({"instruction": "Do", "context": "", "response": "Ok"}, "u:Do|a:[Ok|]"),
        ({"prompt": "Do", "response": "Ok"}, "Do[Ok|]"),
    ],
)
def test_rows_under_a_template(runner, row, expected):
    assert learnt(runner, row, SHORT) == [expected.replace("|", "<|end|>")]


def test_an_instruction_without_a_template_keeps_its_context(runner):
    row = {"instruction": "Do", "context": "it", "response": "Ok"}
    assert learnt(runner, row) == ["Do\n\nit\n\n[Ok<|end|>]"]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (
            "{% for m in messages %}{{ m.role[0] }}:{% if m.role == 'assistant' %}{% generation %}"
            "{{ m.content }}{% endgeneration %}{% else %}{{ m.content }}{% endif %};{% endfor %}",
            ["u:Hi;a:[Yes?];u:Hi;a:[Hi]"],
        ),
        (
            "{% for m in messages %}{{ m.role[0] }}:{{ '~' if loop.last and m.role == 'assistant' }}"
            "{{ m.content }};{% endfor %}" + PROMPT,
            ["u:Hi;a:[~Yes?;]", "u:Hi;a:Yes?;u:Hi;a:[~Hi;]"],
        ),
        (
            "{% for m in messages %}{{ m.role[0] }}:{{ m.content }};{% endfor %}"
            "{{ 'x' if add_generation_prompt }}",
            ["u:Hi;a:[Yes?;]u:Hi;a:[Hi;]"],
        ),
    ],
    ids=["marks its answers", "rewrites earlier turns", "prompts otherwise"],
)
def test_kinds_of_template(runner, template, expected):
    assert learnt(runner, {"messages": MESSAGES}, template) == expected


def test_a_long_chat_loses_its_end_and_a_row_with_no_label_is_left_out(runner):
    rows = [{"messages": MESSAGES}, {"messages": [{"role": "user", "content": "x" * 30}, MESSAGES[1]]}]
    assert learnt(runner, write_rows("d.jsonl", rows), SHORT, max_length=20) == [
        "u:Hi<|end|>a:[Yes?<|end|>]u:Hi<|end|>a:[H]"
    ]
    assert "no answer of the train split begins" in refusal(learnt, runner, "d.jsonl", SHORT, max_length=7)


@pytest.mark.parametrize(
    ("row", "template", "expected"),
    [
        ({"messages": [MESSAGES[0], {"role": "asistant", "content": "a"}]}, None, "the role `asistant`"),
        ({"messages": MESSAGES[:1]}, None, "no answer of the assistant"),
        ({"messages": [MESSAGES[0], {"role": "assistant"}]}, None, "a turn of the assistant is empty"),
        ({"messages": "Hi"}, None, "where a list should be"),
        ({"messages": ["Hi"]}, None, "is not an object"),
        ({"messages": [{"role": "user", "content": [{"type": "image"}]}]}, None, "something else than text"),
        (
            {"messages": MESSAGES, "tools": [{"name": "f"}]},
            None,
            "`tools`, which the chat template would leave",
        ),
        (
            {"messages": MESSAGES},
            "{{ raise_exception('No, thanks') }}",
            "the chat template fails: No, thanks",
        ),
    ],
)
def test_a_malformed_chat_is_refused_by_its_line(runner, row, template, expected):
    message = refusal(learnt, runner, row, template)
    assert "d.jsonl:1: " in message
    assert expected in message


def test_a_plan_shows_an_example_the_sizes_and_the_cuts():
    turns = [[{"role": "user", "content": "\x1b" + "x" * size}, MESSAGES[1]] for size in (1, 2, 10, 30)]
    write_rows("d.jsonl", [{"id": 1, "source": "web", "messages": own} for own in turns])
    write("t.jinja", SHORT)
    notes = plan("""
        trainable: causal_lm
        params:
          model: {layers: 1, hidden: 8, heads: 2}
          data: d.jsonl
          split: 3,1
          max_length: 18
          chat_template: t.jinja
        space: {lr: [0.1, 0.2]}
        objective: {metric: eval_loss, mode: min}
        """)["notes"]
    assert [note.split("\n")[0] for note in notes] == [
        "Of the data's documents, there are 3 for train and 1 for dev.",
        "Of d.jsonl, these columns are not read: `source`.",
        "max_length 18 cuts 2 of 3 train rows. That leaves 1 with no label, and out of the split.",
        "A training example, with what is learnt in \u27e6 \u27e7.",
    ]
    assert notes[-1].endswith("\nu:\\x1bxx<|end|>a:\u27e6Yes?<|end|>\u27e7")
    write("t.jinja", SHORT.replace("<|end|>", ";"))
    assert any("stopping is not learnt" in note for note in Sweep.from_file("s.yaml").plan()["notes"])


BY_TRL = """
    import json, pathlib, sys, datasets, transformers, trl

    made = {}
    for name in sys.argv[2:]:
        tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
        tokenizer.chat_template = pathlib.Path(trl.__path__[0], f"chat_templates/{name}.jinja").read_text()
        pathlib.Path(f"{name}.jinja").write_text(tokenizer.chat_template)
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_embd=4, n_head=1))
        rows = datasets.Dataset.from_list(list(map(json.loads, open("d.jsonl"))))
        config = trl.SFTConfig("out", assistant_only_loss=True, max_length=96, use_cpu=True, report_to="none")
        own = trl.SFTTrainer(model, config, train_dataset=rows, processing_class=tokenizer).train_dataset
        made[name] = [[row["input_ids"], [label != -100 for label in row["labels"]]] for row in own]
    pathlib.Path("trl.json").write_text(json.dumps(made))
"""


@pytest.mark.heavy
def test_tokens_and_labels_are_those_of_trl(runner):
    """TRL swaps each template for a copy that marks the answers. We are given the original."""
    names = ["smollm2", "qwen2_5", "llama3", "gemma", "mistral"]
    long = [MESSAGES[0], {"role": "assistant", "content": "Grüße, 世界!\n" * 40}]
    write_rows("d.jsonl", [{"messages": own} for own in (MESSAGES[:2], MESSAGES, long, MESSAGES * 5)])
    subprocess.run([python_of("frameworks"), write("by_trl.py", BY_TRL), SMOLLM, *names], check=True)
    for name, expected in json.loads(Path("trl.json").read_text()).items():
        params = {
            "tokenizer": SMOLLM,
            "chat_template": str(Path(f"{name}.jinja").absolute()),
            "max_length": 96,
        }
        ours = examples_of(prepared(runner, "causal_lm", "d.jsonl", **params))
        for (tokens, marks), (their_tokens, their_marks) in zip(ours, expected, strict=True):
            assert (tokens, marks) == (their_tokens[: len(their_tokens) - (not marks[-1])], their_marks), name
