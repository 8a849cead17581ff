"""The examples that the language tasks make of their files."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sweeps.own.trainables.data.batches import IGNORED
from sweeps.own.trainables.data.sequences import LabelledExamples, Windows
from tokenizers import Tokenizer

from sweeps.core.task import Target
from sweeps.own.search_spaces import Layout
from sweeps.own.trainables import TASKS
from tests.support import refusal, shared, write, write_rows

MODEL = {"layers": 1, "hidden": 8, "heads": 2}


def prepared(runner, task, data, **params):
    return runner.prepare(
        task, {"model": MODEL, "data": str(Path(data).absolute()), "split": "1,0", **params}
    )


def decoded(inputs, tokens):
    tokenizer = Tokenizer.from_file(f"{inputs['tokens']}/tokenizer.json")
    return tokenizer.decode([token for token in tokens if token != IGNORED], skip_special_tokens=False)


def stream(inputs, name):
    found = inputs["streams"][name]
    return np.fromfile(Path(inputs["tokens"], found["file"]), found["dtype"])[found["start"] : found["stop"]]


def first_example(inputs, split="train"):
    arrays = LabelledExamples(Path(inputs["tokens"], split)).arrays(np.array([0]))
    return arrays["input_ids"][0], arrays["labels"][0]


@given(st.integers(2, 80), st.integers(1, 12), st.integers(1, 12))
def test_windows_predict_every_token_but_the_first_exactly_once(count, length, stride):
    windows = Windows(np.arange(count), length, min(stride, length))
    indices = np.arange(len(windows.lengths))
    arrays = windows.arrays(indices)
    counted = arrays["labels"] != IGNORED
    assert list(arrays["labels"][counted]) == list(arrays["input_ids"][counted] + 1) == list(range(1, count))
    assert windows.targets(indices) == count - 1


def test_a_split_draws_a_tables_rows_and_takes_the_lines_of_a_text_in_order(runner):
    inputs = prepared(
        runner, "causal_lm", write_rows("d.jsonl", [{"text": text} for text in "abcd"]), split="2,1,1"
    )
    assert [decoded(inputs, stream(inputs, name)) for name in ("train", "dev")] == [
        "b<|end|>c<|end|>",
        "d<|end|>",
    ]
    inputs = prepared(runner, "causal_lm", write("d.txt", "one\r\ntwo\r\n"), split=[1, 1])
    assert decoded(inputs, stream(inputs, "dev")) == "two\n"


@pytest.mark.parametrize("is_folder", [True, False])
def test_train_and_dev_in_files_of_their_own(runner, is_folder):
    files = {
        name: str(
            write_rows(f"d/{name}.jsonl", [{"text": name, "input": f"{name} ки", "value": ["+"]}]).absolute()
        )
        for name in ("train", "dev")
    }
    params = {"model": MODEL, "data": str(Path("d").absolute()) if is_folder else files}
    inputs = runner.prepare("causal_lm", params)
    assert [decoded(inputs, stream(inputs, name)) for name in files] == ["train<|end|>", "dev<|end|>"]
    inputs = runner.prepare("process_reward", params)
    assert decoded(inputs, first_example(inputs, "dev")[0]) == "dev ки"
    write_rows("d/dev.jsonl", [{"text": "new"}])
    inputs = runner.prepare("causal_lm", params)
    assert decoded(inputs, stream(inputs, "dev")) == "new<|end|>"


@pytest.mark.parametrize(
    ("row", "length", "text"),
    [
        ({"prompt": "Say: ", "response": "yes"}, 99, "Say: yes"),
        ({"prompt": "Say: ", "completion": "yes"}, 5, ": yes"),
        ({"instruction": "Echo", "input": "yes", "output": "yes"}, 99, "Echo\n\nyes\n\nyes"),
    ],
)
def test_only_the_response_is_learnt(runner, row, length, text):
    inputs = prepared(runner, "causal_lm", write_rows("d.jsonl", [row]), max_length=length)
    tokens, labels = first_example(inputs)
    assert (decoded(inputs, tokens), decoded(inputs, labels)) == (text, "yes<|end|>")
    assert list(labels[-4:-1]) == list(tokens[-3:])


def test_data_that_megatron_wrote(runner):
    from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder

    builder = IndexedDatasetBuilder("d.bin", dtype=np.uint16)
    for document in ([1, 2, 3], [40000, 5], [6, 7]):
        builder.add_document(torch.tensor(document), [len(document)])
    builder.finalize("d.idx")
    for name in ("d", "d.bin", "d.idx"):
        inputs = prepared(runner, "causal_lm", name, split="2,1,0")
        assert [list(stream(inputs, split)) for split in ("train", "dev")] == [[1, 2, 3, 40000, 5], [6, 7]]
        assert inputs["config"]["vocab_size"] == 40001
    Path("d.bin").write_bytes(b"cut")
    assert "its size is not that of the 7 tokens" in refusal(prepared, runner, "causal_lm", "d")


@pytest.mark.parametrize("form", [{"label": "1-1 +\n2+2 -"}, {"value": ["+", "-"]}, {"value": "['+', '-']"}])
def test_verdicts_stand_unshifted_at_their_placeholders(runner, form):
    inputs = prepared(runner, "process_reward", write_rows("d.jsonl", [{"input": "1-1 ки\n2+2 ки", **form}]))
    tokens, labels = first_example(inputs)
    places = np.flatnonzero(labels != IGNORED)
    assert [decoded(inputs, tokens[: place + 1]) for place in places] == ["1-1 ки", "1-1 ки\n2+2 ки"]
    assert [decoded(inputs, [inputs["rewards"][label]]) for label in labels[places]] == ["+", "-"]


@pytest.mark.parametrize(
    ("task", "rows", "expected"),
    [
        (
            "process_reward",
            [{"input": "a ки b ки", "value": ["+"]}],
            "d.jsonl:1: `value` does not give + or -",
        ),
        ("process_reward", [{"input": "a ки", "label": "b +"}], "d.jsonl:1: `label` does not give"),
        ("process_reward", [{"input": "a", "label": "a"}], "`input` has no `ки`"),
        ("causal_lm", [{"text": "a"}, {"text": " "}], "d.jsonl:2: this row has no text in `text`"),
        ("causal_lm", [{"body": "a"}], "there is no column `text`"),
    ],
)
def test_malformed_rows_are_refused(runner, task, rows, expected):
    assert expected in refusal(prepared, runner, task, write_rows("d.jsonl", rows))


def test_the_real_process_reward_sample(runner):
    file = shared("data/math_shepherd/math_shepherd_sample.jsonl")
    examples = LabelledExamples(
        Path(prepared(runner, "process_reward", file, max_length=8192)["tokens"], "train")
    )
    assert (len(examples), examples.targets(np.arange(100))) == (100, file.read_text().count("ки"))


def test_a_column_beside_the_solutions_is_named():
    file = write_rows("d.jsonl", [{"id": 1, "question": "1+1?", "input": "2 ки", "value": ["+"]}])
    task = TASKS["process_reward"]
    params = task.params(model=MODEL, data=str(file.absolute()), split="1,0")
    (notice,) = task.check(params, Target("deepspeed", Layout(), "cpu"))
    assert notice.cause == "Of d.jsonl, these columns are not read: `question`"
