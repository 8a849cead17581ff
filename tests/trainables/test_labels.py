"""Scores and lists of labels, as people write them."""

import json
from pathlib import Path

import pandas as pd
import pytest
from sweeps.own.trainables.tasks.pair_classification.examples import Reading, read_examples

from tests.support import plan, refusal, write, write_rows

SWEEP = """
trainable: pair_classification
params: {model: {layers: 1, hidden: 8, heads: 2}, data: {train: t.jsonl, dev: t.jsonl}}
objective: {metric: f1, mode: max}
"""


def read(problem, cells, dev=None):
    """Cells that are all text are saved as CSV."""

    def saved(name, own):
        rows = [{"text": f"{name} {number}", "label": cell} for number, cell in enumerate(own)]
        if not all(isinstance(cell, str) for cell in own):
            return write_rows(f"{name}.jsonl", rows)
        return write(f"{name}.csv", pd.DataFrame(rows).to_csv(index=False, sep=";"))

    files = {"train": saved("t", cells)} | ({"dev": saved("d", dev)} if dev else {})
    examples = read_examples(files, Reading(problem=problem))
    return examples.splits["dev" if dev else "train"].labels


@pytest.mark.parametrize(
    "cells",
    [
        [4.75, -100, 1234.5, 1.234],
        ["4.75", "-100", "1234.5", "1.234"],
        ["4,75", "-100,0", "1234,5", "1,234"],
        ["4,75", "\u2212100", "1.234,5", "1,234"],
        ["４．７５", "－１００", "1234.5", "1.234"],
        [" +4.75 ", "-1e2", "1,234.5", "1.234"],
        ["4,75", "-100", "1\u00a0234,50", "1,234"],
        ["'4.75", "-100.", "1'234.5", "1.234E+00"],
    ],
)
def test_scores(cells):
    assert read("regression", cells) == [4.75, -100, 1234.5, 1.234]


def test_the_rest_of_the_column_tells_what_a_comma_is():
    assert read("regression", ["1,234", "2.5"]) == [1234, 2.5]
    assert read("regression", ["1.234", "2,5"]) == [1234, 2.5]
    assert read("regression", ["1.234", "2"]) == [1.234, 2]
    assert read("regression", ["0,5", "2"], dev=["3,800"]) == [3.8]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "2"], "t.csv:2: `label` is `1,234`, which may be 1234 or 1.234"),
        (["1,000", "2"], "may be 1000 or 1"),
        (["1.5", "2,5", "1.234"], "t.csv:4: `label` is `1.234`, which may be"),
        (["1.5", "high"], "t.csv:3: `label` is `high`, which is no number"),
        (["1.5", "45%"], "no number"),
        (["1.5", "1 2"], "no number"),
        (["1.5", "1e999"], "no number"),
        ([1.5, True], "no number"),
        (["1.5", "#N/A"], "t.csv:3: this row has no `label`"),
        ([1.5, float("nan")], "t.jsonl:2: this row has no `label`"),
        (["2", "2.0"], "all rows have the same label"),
    ],
)
def test_what_is_not_surely_a_score_is_refused(cells, expected):
    assert expected in refusal(read, "regression", cells)


@pytest.mark.parametrize(
    "cells",
    [
        [["a b", "c"], ["C"], []],
        [["c", "a b", "c"], "c", []],
        ['["a b", "c"]', '["c"]', "[]"],
        ["['a b', 'c']", "['c']", ""],
        ["['a b' 'c']", "['c']", "[]"],
        ["[a b, c]", "[c]", "[]"],
        ["a b, c", "c", " "],
        ["a b|c", "c|", ""],
        ["a b; c", "c", ""],
    ],
)
def test_lists_of_labels(cells):
    assert [[name.lower() for name in own] for own in read("multi_label", cells)] == [["a b", "c"], ["c"], []]


@pytest.mark.parametrize("cells", [[[1, 0, 1], [0, 0, 0]], ["[1. 0. 1.]", "[0. 0. 0.]"], [[0, 2], []]])
def test_a_zero_or_a_one_for_each_class(cells):
    assert read("multi_label", cells) == [["0", "2"], []]


def test_lists_that_are_wrong():
    assert "d.jsonl:1: the label `z` is not in" in refusal(read, "multi_label", [["x"], ["y"]], [["x", "z"]])
    assert "t.jsonl:2: this row has no `label`" in refusal(read, "multi_label", [["x", "y"], None])
    assert "not a list of 2 zeros and ones" in refusal(read, "multi_label", [[0, 1], [1, 1]], [[0, 1, 1]])


def test_lists_in_parquet():
    pd.DataFrame({"text": ["a", "b"], "label": [[3, 10], []]}).to_parquet("t.parquet")
    examples = read_examples({"train": Path("t.parquet")}, Reading(problem="multi_label"))
    assert (examples.splits["train"].labels, examples.labels.values) == ([["3", "10"], []], [3, 10])


@pytest.mark.parametrize(
    ("cells", "problem"),
    [
        ([["x", "y"], ["y"]], "multi_label"),
        ([json.dumps(["x", "y"]), json.dumps(["y"])], "multi_label"),
        (["x|y", "x", "y"], "multi_label"),
        ([0.5, 1, 4.25], "regression"),
        (["0,5", "1", "4,25"], "regression"),
    ],
)
def test_without_problem_the_error_names_it(cells, problem):
    write_rows("t.jsonl", [{"text": f"row {number}", "label": cell} for number, cell in enumerate(cells)])
    assert f"Set `problem: {problem}` under `params`" in refusal(plan, SWEEP)
    assert len(plan(SWEEP, f"params.problem={problem}", "objective.metric=eval_loss")["trials"]) == 1


def test_a_metric_of_another_problem_names_that():
    write_rows("t.jsonl", [{"text": text, "label": stars} for stars, text in enumerate("abc")])
    assert "Set `problem: regression`" in refusal(plan, SWEEP, "objective.metric=spearman")
    assert "Set `problem: single_label`" in refusal(plan, SWEEP, "params.problem=regression")
