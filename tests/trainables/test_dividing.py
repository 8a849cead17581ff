"""One data file, divided into train, dev and test."""

import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sweeps.own.trainables.data.dividing import at_random
from sweeps.own.trainables.tasks.causal_lm.questions import read_questions
from sweeps.own.trainables.tasks.pair_classification.examples import Reading, read_examples

from sweeps import Results, Sweep
from sweeps.decision.rerun import refuse_changes
from tests.simulation import Simulation
from tests.support import plan, refusal, write, write_rows

MODEL = {"layers": 1, "hidden": 8, "heads": 2}


def sweep_of(task, data="d.jsonl", **params):
    keys = {"trainable": task, "objective": {"metric": "eval_loss", "mode": "min"}}
    return Sweep(**keys, params={"model": MODEL, "data": data, **params})


def divided(rows, problem=None, split=(8, 2, 0)):
    return read_examples({"all": write_rows("d.jsonl", rows)}, Reading(problem=problem, split=split)).splits


@given(st.lists(st.tuples(st.integers(0, 60), st.sampled_from("xyz")), min_size=40, max_size=120))
def test_each_row_is_on_one_side_and_train_has_every_class(rows):
    keys, classes = [str(text) for text, _ in rows], [(label,) for _, label in rows]
    parts = at_random(keys, [7, 2, 1], classes)
    assert sorted(index for part in parts.values() for index in part) == list(range(len(rows)))
    assert {classes[index] for index in parts["train"]} == set(classes)
    if len(set(keys)) > 20:
        assert sum(len({keys[index] for index in part}) for part in parts.values()) == len(set(keys))


def test_a_sorted_file_is_stratified_and_its_order_decides_nothing():
    labels = ["big"] * 150 + ["small"] * 45 + ["rare"] * 4 + ["alone"]
    rows = [{"text": f"text {number}", "label": label} for number, label in enumerate(labels)]
    dev = divided(rows)["dev"]
    assert Counter(dev.labels) == {"big": 30, "small": 9, "rare": 1}
    random.Random(0).shuffle(rows)
    assert sorted(divided(rows)["dev"].texts) == sorted(dev.texts)


def test_the_same_rows_are_drawn_in_every_release():
    rows = [{"id": f"r{number}", "text": f"text {number}", "label": number % 2} for number in range(10)]
    splits = divided(rows, split=(6, 2, 2))
    assert (splits["dev"].texts, splits["test"].ids) == ([("text 0",), ("text 3",)], ["r4", "r5"])


def test_scores_and_lists_keep_their_proportions():
    scores = divided([{"text": f"t {number}", "label": number / 2} for number in range(100)], "regression")
    assert Counter(score // 10 for score in scores["dev"].labels) == dict.fromkeys(range(5), 4)
    rows = [{"text": f"t {number}", "label": ["all", *["few"] * (number < 10)]} for number in range(100)]
    assert sum("few" in own for own in divided(rows, "multi_label")["dev"].labels) == 2


def test_texts_that_differ_in_case_spaces_or_order_stay_together():
    pairs = [pair for n in range(30) for pair in ((f"a {n}", "b"), (f"A  {n}", "B"), ("b", f"a {n}"))]
    splits = divided([{"sentence1": one, "sentence2": two, "label": len(one) % 2} for one, two in pairs])
    assert set(Counter(splits["dev"].keys).values()) == {3}
    assert len(splits["dev"].texts) == 18


def test_a_plan_shows_the_sizes_and_the_dev_rows_that_are_trained_on():
    write_rows("d.jsonl", [{"text": f"t {number}", "label": number % 2} for number in range(20)])
    assert sweep_of("pair_classification").plan()["notes"] == [
        "Of the data's rows, there are 16 for train and 4 for dev."
    ]
    assert "gives dev no weight" in refusal(sweep_of("pair_classification", split="1,0").plan)
    write_rows("dev.jsonl", [{"text": text, "label": 0} for text in ("t 4", "t 6", "new")])
    for task in ("pair_classification", "causal_lm"):
        notes = sweep_of(task, {"train": "d.jsonl", "dev": "dev.jsonl"}).plan()["notes"]
        assert sum("The training data also has 2 of the 3 dev rows" in note for note in notes) == 1


@pytest.mark.parametrize("limit", [None, 20])
def test_a_language_models_sorted_table_gives_a_fair_dev_set(runner, limit):
    rows = [{"prompt": f"{topic} {number}", "response": topic} for topic in "ab" for number in range(100)]
    params = {"model": MODEL, "data": str(write_rows("d.jsonl", rows).absolute()), "split": "3,1"}
    inputs = runner.prepare("causal_lm", params | {"eval_examples": limit})
    topics = Counter(one.reference for one in read_questions(runner.folder / inputs["tokens"]))
    assert (topics.total(), min(topics["a"], topics["b"]) > topics.total() / 4) == (limit or 50, True)


def test_a_released_folder_whose_table_was_split_in_order_hears_of_it_and_can_go_on_so():
    shutil.copytree(Path(__file__).parents[1] / "compatibility/format_2/language_model", "project")
    before = Results.load("project/stored")
    refuse_changes(before, before.trials)  # as an export does

    def simulation(*options):
        sweep = Sweep.from_file("project/sweep.yaml", set=options)
        return Simulation(sweep, "project/stored", loss=lambda *_: {"eval_loss": 9})

    assert "the split of the data changed since 1 trial" in refusal(simulation().run)
    in_order = simulation("params.shuffle=false")
    assert (in_order.run().best.score, in_order.assignments) == (before.best.score, [])
    assert simulation().run(on_change="redo").best.score == 9


def test_a_data_file_that_is_missing():
    text = "{trainable: pair_classification, params: {model: {layers: 1, hidden: 8, heads: 2}, data: no.csv}}"
    write("other.csv", "")
    assert "no.csv does not exist" in plan(text, "objective={metric: f1, mode: max}")["notes"][0]
