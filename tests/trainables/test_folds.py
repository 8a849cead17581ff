"""`params.folds`, and the last steps of a study: `sweep evaluate` and `sweep export --refit`."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sweeps.own.trainables.data.dividing import RowsUsed, fold_at_random
from sweeps.own.trainables.tasks.causal_lm.documents import Columns, read_corpus
from sweeps.own.trainables.tasks.causal_lm.task import LmParams
from sweeps.own.trainables.tasks.pair_classification.task import PairParams

from sweeps import Results, Sweep
from tests.simulation import Simulation
from tests.support import read_rows, refusal, sweep, write, write_rows

MODEL = {"layers": 1, "hidden": 16, "heads": 2}
LOSS = {"metric": "eval_loss", "mode": "min"}
TASKS = ("pair_classification", "causal_lm", "process_reward")


def sweep_of(task="pair_classification", keys=(), **params):
    return Sweep(**{"trainable": task, "objective": LOSS, **dict(keys)}, params={"model": MODEL, **params})


def labelled(start, count):
    return [
        {"text": f"word{n} {'good' if n % 4 else 'bad'}", "label": "yes" if n % 4 else "no"}
        for n in range(start, start + count)
    ]


def splits(data, **params):
    checked = PairParams(model=MODEL, data=data, **params)
    return checked.examples_in(checked.data).splits


@given(
    st.lists(st.tuples(st.integers(0, 60), st.sampled_from("xyz")), min_size=40, max_size=120),
    st.integers(2, 5),
)
def test_each_row_is_in_one_fold_with_its_equals(rows, count):
    keys, classes = (
        [str(text) for text, _ in rows] + [*"abcde"],
        [(label,) for _, label in rows] + [("x",)] * 5,
    )
    folds = [fold_at_random(keys, RowsUsed(count, fold), classes) for fold in range(count)]
    assert sorted(index for fold in folds for index in fold["dev"]) == list(range(len(keys)))
    for fold in folds:
        assert sorted([*fold["train"], *fold["dev"]]) == list(range(len(keys))) and fold["dev"]
        assert {keys[index] for index in fold["train"]}.isdisjoint(keys[index] for index in fold["dev"])


def test_folds_are_stratified_and_depend_on_neither_the_order_nor_the_seed():
    rows = sorted(labelled(0, 100), key=lambda row: row["label"])
    first = [splits(str(write_rows("a.jsonl", rows)), folds=5, fold=fold)["dev"] for fold in range(5)]
    assert [Counter(one.labels) for one in first] == [{"yes": 15, "no": 5}] * 5
    random.Random(0).shuffle(rows)
    assert sorted(splits(str(write_rows("b.jsonl", rows)), folds=5, fold=3, seed=9)["dev"].texts) == sorted(
        first[3].texts
    )


def test_folds_leave_out_the_dev_and_test_files_and_a_refit_only_the_test_file():
    data = {
        name: str(write_rows(f"{name}.jsonl", labelled(100 * n, 20)))
        for n, name in enumerate(("train", "dev", "test"))
    }
    texts = {name: {(row["text"],) for row in read_rows(file)} for name, file in data.items()}
    folded = splits(data, folds=4, fold=1)
    assert {*folded["train"].texts, *folded["dev"].texts} == texts["train"]
    assert {*splits(data, refit=1)["train"].texts} == texts["train"] | texts["dev"]
    assert {*splits(data, folds=4, fold=1, evaluate_on="test")["dev"].texts} == texts["test"]
    assert splits({"train": data["train"]}, folds=4, fold=1)["dev"].texts == folded["dev"].texts
    assert "`params.data.dev` is missing" in refusal(splits, {"train": data["train"]})


@pytest.mark.parametrize("name", ["d.jsonl", "d.txt"])
def test_a_language_models_folds_and_refit_never_have_the_test_split(name):
    lines = (json.dumps({"text": f"line {n}"}) + "\n" for n in range(100))
    file = str(write(name, "".join(lines)).absolute())

    def documents(**params):
        own = LmParams(model=MODEL, data=file, split="7,2,1", **params)
        read = own.splits(lambda path: read_corpus(Path(path), Columns(), None))
        return {split: set(corpus.documents) for split, corpus in read.items()}

    test, folds = documents(evaluate_on="test")["dev"], [documents(folds=3, fold=n) for n in range(3)]
    learnt = documents(refit=1)["train"]
    assert (len(test), len(learnt), learnt & test) == (10, 90, set())
    assert [(len(one["dev"]), one["train"] | one["dev"]) for one in folds] == [(30, learnt)] * 3
    assert set().union(*(one["dev"] for one in folds)) == learnt


@pytest.mark.parametrize("task", TASKS)
def test_folds_add_an_axis_and_each_fold_has_its_own_tokens(task):
    searched = sweep_of(task, {"space": {"lr": [1e-3, 1e-2]}, "prune": "none"}, data="generated", folds=3)
    assert [one["point"] for one in searched.plan()["trials"]] == [
        {"lr": lr, "fold": fold} for lr in (1e-3, 1e-2) for fold in range(3)
    ]
    simulation = Simulation(searched, loss=lambda *_: {"eval_loss": 1})
    simulation.run()
    tokens = {(one.params["fold"], one.inputs["tokens"]) for one in simulation.assignments}
    assert len(tokens) == len({folder for _, folder in tokens}) == 3


def test_a_space_that_is_a_function_gets_the_folds_too():
    keys = {
        "space": lambda trial: {"lr": trial.suggest_float("lr", 1e-4, 1e-2)},
        "search": {"sampler": "tpe", "trials": 6},
    }
    for runs in (6, 0):
        simulation = Simulation(
            sweep_of(keys=keys, data="generated", folds=3), loss=lambda *_: {"eval_loss": 1}
        )
        assert [len(one["scores"]) for one in simulation.run().settings] == [3, 3]
        assert len(simulation.assignments) == runs


@pytest.mark.parametrize(
    ("params", "keys", "message"),
    [
        ({"folds": 1}, {}, "params.folds"),
        ({"folds": 10**9}, {}, "params.folds"),
        ({"folds": 30}, {}, "params.folds is 30, but the training data has only 20 different rows"),
        ({"fold": 1}, {}, "params.fold needs params.folds"),
        ({"folds": 2}, {"space": {"fold": [1, 2]}}, "The folds are 0 to 1"),
        ({}, {"space": {"folds": [2, 3]}}, "Give it one value under `params`"),
    ],
)
def test_folds_that_cannot_be_made_are_refused(params, keys, message):
    write_rows("d.jsonl", labelled(0, 20))
    assert message in refusal(sweep_of(keys=keys, data="d.jsonl", **params).plan)


@pytest.mark.parametrize(
    ("test", "message"),
    [(None, "the data has no test split"), ([{"text": "a"}], "cannot be scored without a label in each row")],
)
def test_evaluate_says_what_to_do_without_labelled_test_rows(test, message):
    for name, rows in {"train": labelled(0, 20), "dev": labelled(20, 8), "test": test}.items():
        rows and write_rows(f"data/{name}.jsonl", rows)
    Simulation(sweep_of(data="data"), loss=lambda *_: {"eval_loss": 1}).run()
    said = refusal(Sweep().evaluate, "sim")
    assert message in said and "--data test.csv" in said
    assert "missing.csv is no file" in refusal(Sweep().evaluate, "sim", data="missing.csv")


def loss_in_transformers(folder, rows):
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    model, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(folder),
        AutoTokenizer.from_pretrained(folder),
    )
    inputs = tokenizer([row["text"] for row in rows], padding=True, return_tensors="pt")
    return model(
        **inputs, labels=torch.tensor([model.config.label2id[row["label"]] for row in rows])
    ).loss.item()


@pytest.mark.heavy
@pytest.mark.parametrize(("at", "parallel"), [("last", {"tensor": 2}), ("best", {})])
def test_a_study_from_folds_to_a_refit(at, parallel):
    files = {"train": labelled(0, 48), "dev": [{"text": "只 bad", "label": "no"}], "test": labelled(200, 12)}
    for name, rows in files.items():
        write_rows(f"data/{name}.jsonl", rows)
    params = {"model": MODEL, "data": "data", "folds": 3, "batch_size": 8, "epochs": 4}
    keys = {
        "trainable": "pair_classification",
        "params": params,
        "space": {"lr": [1e-5, 1e-2]},
        "parallel": parallel,
    }
    ran = sweep("run", write("s.yaml", json.dumps(keys | {"objective": LOSS | {"at": at}})))
    assert "Best: lr=0.01, with a mean eval_loss of" in ran.stdout, ran.stderr
    before = Results.load("runs/s").to_json()
    evaluation = json.loads(sweep("evaluate", "runs/s", "--json").stdout)
    assert "`--refit` trains on all rows" in sweep("export", "runs/s", "-o", "model").stdout
    assert (evaluation["trial"], evaluation["rows"], evaluation["notes"]) == (before["best"], 12, [])
    assert evaluation["score"] == pytest.approx(loss_in_transformers("model", files["test"]), abs=1e-5)
    other = Sweep().evaluate("runs/s", data=write_rows("other.jsonl", labelled(300, 5)))
    assert other["score"] == pytest.approx(loss_in_transformers("model", labelled(300, 5)), abs=1e-5)
    assert Results.load("runs/s").to_json() == before
    page = Sweep().report("runs/s").read_text()
    assert (
        f"On the test split, trial {before['best']} has eval_loss" in page
        and page.count('class="held-out"') == 2
    )

    refitted = sweep("export", "runs/s", "--refit", "-o", "refit")
    assert "training and dev rows together" in refitted.stdout, refitted.stderr
    assert ["只" in Path(name, "tokenizer.json").read_text() for name in ("model", "refit")] == [False, True]
    assert loss_in_transformers("refit", files["test"]) < 0.62  # guessing gives 0.69
    (trial,) = Sweep.from_file("refit/sweep.yaml").plan()["trials"]
    assert (trial["params"]["lr"], trial["params"]["folds"], 0 < trial["params"]["refit"] <= 1) == (
        0.01,
        None,
        True,
    )


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("task", "data"),
    [("causal_lm", "generated_chats"), ("causal_lm", "generated"), ("process_reward", "generated")],
)
def test_a_language_model_is_evaluated_and_refitted(task, data):
    searched = sweep_of(task, data=data, split="7,2,1", steps=4, batch_size=8, lr=1e-2)
    best = searched.run().best
    evaluation = searched.evaluate()
    assert evaluation["score"] != best.score and evaluation["score"] == pytest.approx(best.score, rel=0.2)
    assert evaluation["dev_score"] == best.score and (data == "generated" or evaluation["rows"] < 80)
    assert (searched.export(refit=True) / "model.safetensors").is_file()
