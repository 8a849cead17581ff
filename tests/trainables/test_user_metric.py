"""`params.metrics`: what the function gets in a trial, and how `plan` tries it."""

import json
from pathlib import Path

import pytest

from sweeps import Sweep
from sweeps.core.scoring.curve import Curve
from sweeps.core.scoring.objective import Objective
from sweeps.own.search_spaces import Layout
from tests.simulation import Simulation
from tests.support import read_rows, refusal, sweep, write, write_rows

from .injection import bad_gradient
from .running import repeatable

SIZES = {"layers": 1, "hidden": 16, "heads": 2}
DP2 = Layout(data=2)
NOTING = """
import json, random, torch
from pathlib import Path

def score(predictions, rows):
    Path(__file__).with_name("got.json").write_text(json.dumps([predictions, rows]))
    rows[0].clear()
    return {"own": torch.rand(()) + random.random(), "counts": [1, 2], "version": "3", "accuracy": 7}
"""
ROWS = [{"Topic Name": f"t{n % 2}", "text": f"word {n}", "label": n % 3} for n in range(12)]


def sweep_with(code, metric="own", rows=ROWS, **keys):
    write("score.py", code)
    write_rows("d.jsonl", rows)
    params = {"model": SIZES, "data": {"train": "d.jsonl", "dev": "d.jsonl"}, "metrics": "score.py:score"}
    keys = {"objective": {"metric": metric, "mode": "max"}, "params": params} | keys
    return Sweep(trainable="pair_classification", **keys)


@pytest.mark.parametrize(
    ("task", "more", "rows", "is_prediction"),
    [
        ("pair_classification", {}, ROWS, lambda one: one in (0, 1, 2)),
        (
            "pair_classification",
            {"problem": "regression"},
            [row | {"label": row["label"] / 2} for row in ROWS],
            lambda one: type(one) is float,
        ),
        (
            "pair_classification",
            {"problem": "multi_label"},
            [row | {"label": ["x", "y"][: row["label"]]} for row in ROWS],
            lambda one: type(one) is list and {*one} <= {"x", "y"},
        ),
        (
            "causal_lm",
            {},
            [{"prompt": f"Say {n}", "response": {"n": n}, "Extra": n} for n in range(12)],
            lambda one: type(one) is str,
        ),
        (
            "process_reward",
            {},
            [{"input": f"{n} ки b ки", "value": ["+", "-"]} for n in range(12)],
            lambda one: len(one) == 2 and {*one} <= {"+", "-"},
        ),
    ],
    ids=["single_label", "regression", "multi_label", "causal_lm", "process_reward"],
)
def test_it_gets_predictions_and_the_files_own_rows_and_changes_no_step(
    runner, task, more, rows, is_prediction
):
    file = str(write_rows("d.jsonl", rows).absolute())
    params = {"model": SIZES, "data": {"train": file, "dev": file}, "steps": 5, "batch_size": 4, **more}
    own = {"metrics": f"{write('score.py', NOTING).absolute()}:score", "log_interval": 1}
    outcome = runner.run(task, params | own, "deepspeed", DP2, curve=Curve(Objective("own", "max")))
    predictions, given = json.loads(Path("got.json").read_text())
    assert (given, len(predictions), all(map(is_prediction, predictions))) == (rows, 12, True)
    first, last = outcome.series("own")
    assert (first, outcome.series("accuracy"), outcome.series("counts")) == (last, [7, 7], [])
    plain = runner.run(task, params | {"log_interval": 1}, "deepspeed", DP2)
    assert [one["loss"] for one in repeatable(outcome)] == plain.series("loss")


def test_a_model_that_gives_nan_gets_no_score(runner):
    write("score.py", "def score(predictions, rows):\n    return {'own': 1}")
    params = {
        "model": SIZES,
        "data": "generated",
        "steps": 1,
        "metrics": f"{Path('score.py').absolute()}:score",
    }
    options = {"bad_steps": [1], "patches": {"tests.trainables.injection.bad_loss": bad_gradient}}
    for metric in ("own", "accuracy"):
        outcome = runner.run(
            "pair_classification", params, "deepspeed", DP2, curve=Curve(Objective(metric, "max")), **options
        )
        assert str(outcome.series(metric)) == "[nan]"


def test_its_names_serve_the_objective_and_what_it_prints_stays_out_of_a_plan():
    code = """
        import os
        from helper import NAME
        print("loading")
        def score(predictions, rows):
            return {f"{NAME}_{row['label']}": open(os.environ["FILE"]).read() == "x" for row in rows}
    """
    write("helper.py", "NAME = 'recall'")
    write("words.txt", "x")
    rows = [*({"text": f"t {n}", "label": n % 2} for n in range(30)), {"text": "u", "label": 2}]
    objective = {"metric": "recall_2", "mode": "max", "require": "recall_0 > 0.5"}
    assert sweep_with(code, rows=rows, objective=objective, env={"FILE": "words.txt"}).plan()["trials"]
    assert "Did you mean `recall_2`?" in refusal(
        sweep_with(code, "recal_2", rows, env={"FILE": "words.txt"}).plan
    )


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            "def score(predictions, rows):\n    return {'own': rows[0]['topic']}",
            ["line 2, in score", "'Topic Name'"],
        ),
        ("def score(predictions):\n    pass", ["TypeError", "It gets `(predictions, rows)`"]),
        ("def score(predictions, rows):\n    return 0.5", ["returned no named number, but 0.5"]),
        ("def score(predictions, rows):\n    return {'loss': 1}", ["`loss`, which the task measures itself"]),
        ("def scores(predictions, rows):\n    pass", ["no function `score`", "Did you mean `scores`?"]),
        ("def score(predictions, rows)", ["SyntaxError"]),
        ("import sys\nsys.exit('no luck')", ["ended its process with status 1", "no luck"]),
    ],
)
def test_a_mistake_is_found_by_the_plan(code, expected):
    message = refusal(sweep_with(code).plan)
    assert all(part in message for part in expected), message
    assert ("metric_function" in message, "no trial reports" in message) == (False, False)


@pytest.mark.parametrize(
    ("written", "expected"),
    [("scor.py:score", "Did you mean `score.py`?"), ("score.py", "such as score.py:score")],
)
def test_a_function_that_is_not_there(written, expected):
    message = refusal(sweep_with("", params={"model": SIZES, "data": "generated", "metrics": written}).plan)
    assert (expected in message, "no trial reports" in message) == (True, False), message


def test_its_code_its_helpers_and_the_columns_that_only_it_reads_are_watched():
    code = "from helper import BONUS\ndef score(predictions, rows):\n    return {'own': BONUS}"

    def run(code, rows=ROWS):
        simulation = Simulation(sweep_with(code, rows=rows), loss=lambda *_: {"own": 1})
        simulation.run()
        return len(simulation.assignments)

    write("helper.py", "BONUS = 1")
    assert (run(code), run(f"# a comment\n{code}")) == (1, 0)
    assert "score.py changed since 1 trial" in refusal(run, f"X = 1\n{code}")
    assert "the rows for params.metrics changed" in refusal(
        run, code, [row | {"Topic Name": ""} for row in ROWS]
    )
    write("helper.py", "BONUS = 22")
    assert "helper.py changed since 1 trial" in refusal(run, code)


def test_an_edit_of_it_in_mid_run_is_put_to_the_user():
    code = "def score(predictions, rows):\n    return {'own': %d}"

    def edit(assignment, step):
        if step == 5:
            write("score.py", code % 22).read_text()

    searched = sweep_with(code % 1, space={"lr": [1, 2, 3]}, prune="none")
    simulation = Simulation(searched, loss=lambda *_: {"own": 1}, fault=edit)
    simulation.run()
    assert "score.py changed while" in str(simulation.controller.halt.refusal)
    assert len(simulation.assignments) == 1


@pytest.mark.heavy
def test_one_that_raises_in_a_trial_is_shown_with_its_traceback_and_a_mended_one_ranks():
    code = "def score(predictions, rows):\n    return {'own': sum(predictions) / (len(rows) - %d)}"
    write("score.py", code % 20)
    write_rows("d.jsonl", [{"text": f"word {n}", "label": n / 4} for n in range(100)])
    params = {
        "model": SIZES,
        "data": "d.jsonl",
        "split": "7,2,1",
        "problem": "regression",
        "metrics": "score.py:score",
    }
    keys = {
        "trainable": "pair_classification",
        "params": params,
        "objective": {"metric": "own", "mode": "max"},
    }
    failed = sweep("run", write("s.yaml", json.dumps(keys | {"space": {"lr": [1e-5, 1e-1]}})))
    assert (failed.returncode, 'score.py", line 2, in score' in failed.stdout) == (1, True), failed.stdout
    write("score.py", code % 0)
    assert "Best: lr=0.1" in sweep("run", "s.yaml").stdout
    assert sweep("export", "runs/s", "-o", "model").returncode == 0
    assert [type(row["label"]) for row in read_rows("model/test_predict.json")] == [float] * 10
