"""Reading a sweep file, with its profiles and options."""

import json
import textwrap
from pathlib import Path

import jsonschema
import pytest

from sweeps import Sweep
from sweeps.file.reading import MAX_BYTES, find_file, read_file
from sweeps.file.schema import json_schema
from tests.support import ROOT, plan, refusal, write

BASE = """\
trainable: train.py:train
objective: {metric: loss, mode: min}
"""
GRID = BASE + "params: {flag: no, code: 010, day: 2024-01-02}\nspace:\n  lr: [1e-5, 2E-5]\n"


@pytest.fixture(autouse=True)
def trainable():
    write("train.py", "def train(trial): ...")


def params(planned):
    return [trial["params"] for trial in planned["trials"]]


def test_scalars_are_yaml_1_2():
    assert params(plan(GRID))[0] == {"flag": "no", "code": 10, "day": "2024-01-02", "lr": 0.00001}


@pytest.mark.parametrize(
    "saved",
    [
        GRID.encode("utf-8-sig"),
        GRID.encode("utf-16"),
        GRID.replace("\n", "\r\n").encode(),
        GRID.replace("\n", "\r").encode(),
        GRID.replace("\n", " \t\n\n").encode(),
        GRID.replace("  ", "\u00a0\u00a0").replace("e-5", "e\u22125").encode(),
        f"---\n{GRID}where:\n...\n".encode(),
    ],
)
def test_how_the_file_was_saved_changes_nothing(saved):
    Path("other.yaml").write_bytes(saved)
    assert Sweep.from_file("other.yaml").plan()["trials"] == plan(GRID)["trials"]


def test_all_problems_are_listed_at_once_with_line_cause_and_fix():
    message = refusal(
        plan,
        """
        trainable: pair_classification
        params:
          model: {layers: 2, hidden: 48, heads: 12}
          data: generated
          wieght_decay: 0.1
          seed: 1
          seed: 2
        space:
          lr: []
          epochs: [3, -1]
        paralel: {}
        parallel: {tensor: 8}
        objective: {metric: acuracy, mode: max}
        where: ["epoch < 9"]
        limits: {silence: soon}
        profiles:
          unused: {serach: {}}
        """,
    )
    assert [block.split("\n")[0].split(": ", 1) for block in message.split("\n\n")] == [
        ["s.yaml:5", "unknown parameter `params.wieght_decay`."],
        ["s.yaml:7", "duplicate key `params.seed`, first given on line 6."],
        ["s.yaml:9", "space.lr is empty."],
        ["s.yaml:10", "space.epochs is -1, but it should be greater than 0."],
        ["s.yaml:11", "unknown key `paralel`."],
        ["s.yaml:12", "parallel.tensor is 8, but the model has 12 attention heads and 12 % 8 != 0."],
        ["s.yaml:13", message.split("s.yaml:13: ")[1].split("\n")[0]],
        ["s.yaml:14", "`epoch < 9` names `epoch`, which is neither an axis nor a parameter."],
        ["s.yaml:15", 'limits.silence is "soon", but it should be written like 30s, 15m or 2h.'],
        ["s.yaml:17", "unknown key `serach`."],
    ]
    for meant in ("weight_decay", "parallel", "accuracy", "epochs", "search"):
        assert f"Did you mean `{meant}`?" in message
    assert "reports accuracy, f1, auc" in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "s.yaml:1: the file is empty"),
        ("- a", "not a mapping"),
        ("trainable: train.py:train", "`objective` is missing"),
        (BASE + "space:\n\tlr: [1]", "s.yaml:4: this is not valid YAML"),
        (BASE + "space: {lr: [1, 2}", "s.yaml:3: this is not valid YAML"),
        (BASE + "space:\n  lr: 1e-5, 2e-5", "Put the values in brackets: [1e-5, 2e-5]"),
        (BASE + "space: {lr: {log_uniform: [1, 2]}}", "Did you mean `loguniform`?"),
        (BASE + "space: {lr: {uniform: [1, 2]}}", "is continuous, so it has no grid"),
        (BASE + "space: {lr: [.nan]}", "is not a finite number"),
        (BASE + "params: {x: !!python/name:os.getcwd ''}", "unsupported tag"),
        (BASE + "search: {sampler: tpe}", "`search.trials` is missing"),
        (BASE + "search: {sampler: TPE, trials: 3}", "Did you mean `tpe`?"),
        (BASE + "prune: {pruner: median, n_startup: 3}", "Did you mean `n_startup_trials`?"),
        (BASE + "prune: {pruner: percentile}", "refuses this"),
        (BASE + "name: ../up", "it names a folder"),
        (BASE + "env: {CUDA_VISIBLE_DEVICES: 0}", "is set for each rank"),
        (BASE + "ranks: 3\nparallel: {tensor: 2}", "ranks is 3, but 1 x a replica of 2 is 2"),
        (BASE + "space: {a: [1]}\nwhere: [a > 1]", "every point is excluded"),
        (BASE + "space: {a: [1]}\nwhere: a > 1, a < 3", "is a list, which would always hold"),
        (BASE + "space: {a: [0]}\nwhere: [1 / a > 1]", "cannot be computed for a=0"),
        (BASE.replace("train.py", "trian.py"), "Did you mean `train.py`?"),
        (BASE.replace(":train", ":trian"), "train.py has no function `trian`"),
        (BASE.replace("train.py", "no.such_module"), "the module `no.such_module` cannot be found"),
        (BASE + "params: &a {x: *a}", "nested deeper than the limit"),
        (BASE + "params: " + "[" * 2000, "nested deeper than the limit"),
        (BASE + "#" * MAX_BYTES, "larger than the limit of 128 KiB"),
        (BASE + "space: {a: {int: [1, 1e9]}, b: {int: [1, 1e9]}}", "more points than the limit of 50,000"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9)),
            "more than the limit of 50,000 values",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_files_are_refused(text, expected):
    assert expected in refusal(plan, text)


def test_aliases_and_merge_keys_work():
    text = BASE + "params:\n  a: &a {x: 1, y: 2}\n  b: {<<: *a, y: 3}"
    assert params(plan(text))[0]["b"] == {"x": 1, "y": 3}


LAYERED = BASE + textwrap.dedent(
    """
    params: {a: 1, nested: {x: 1, y: 2}}
    space: {lr: [1, 2]}
    profiles:
      big: {when: gpus > 0, params: {a: 8}}
      small: {when: gpus == 0, params: {nested: {y: 5}}, space: {lr: {int: [7, 7]}}}
    """
)


def test_a_profile_is_chosen_by_the_hardware_and_merged(monkeypatch):
    assert params(plan(LAYERED)) == [{"a": 1, "nested": {"x": 1, "y": 5}, "lr": 7}]
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 1}')
    assert plan(LAYERED)["profile"] == "big"
    assert "Did you mean `small`?" in refusal(plan, LAYERED, profile="smal")


@pytest.mark.parametrize(
    ("option", "key", "values"),
    [
        ("params.lr=3e-5", "lr", [3e-5]),
        ("space.lr=[4, 5]", "lr", [4, 5]),
        ("space.lr.int=[1, 3]", "lr", [1, 2, 3]),
        ("space.nested.x=[8]", "nested", [{"x": 8, "y": 5}]),
        ("params.a=two words: #1=x", "a", ["two words: #1=x"]),
        ("params.a='007'", "a", ["007"]),
        ("params.b=null", "b", [None]),
    ],
)
def test_set_goes_over_the_profile(option, key, values):
    assert [found[key] for found in params(plan(LAYERED, option))] == values


def test_a_bad_option_is_blamed_and_not_the_file():
    assert refusal(plan, LAYERED, "rnaks=2").startswith("--set rnaks=2: unknown key `rnaks`")
    assert "Write KEY=VALUE" in refusal(plan, LAYERED, "ranks")


def test_paths_start_from_the_file_but_those_of_set_from_here(own_folder):
    text = "trainable: pair_classification\nparams: {model: ./m, data: d}\nobjective: {metric: f1, mode: max}"
    file = write("project/s.yaml", text)
    assert params(Sweep.from_file(file).plan())[0]["data"] == str(own_folder / "project/d")
    assert params(Sweep.from_file(file, set=["params.data=d"]).plan())[0] == {
        "model": str(own_folder / "project/m"),
        "data": str(own_folder / "d"),
    }


def test_a_local_file_comes_before_a_bundled_recipe():
    assert find_file("afqmc.yaml")[1]
    write("afqmc.yaml", BASE)
    assert find_file("afqmc.yaml") == (Path("afqmc.yaml"), False)
    assert "Did you mean `afqmc.yaml`?" in refusal(find_file, "afqcm.yaml")


@pytest.mark.parametrize("file", [ROOT / "sweeps/file/starter.yaml", *(ROOT / "sweeps/recipes").iterdir()])
def test_the_schema_accepts_our_files_and_catches_typos(file):
    schema = json.loads(json.dumps(json_schema()))
    jsonschema.Draft202012Validator.check_schema(schema)
    validator, tree = jsonschema.Draft202012Validator(schema), read_file(file, file.name).tree
    validator.validate(tree)
    assert not validator.is_valid(tree | {"spaces": {}})
    assert not validator.is_valid(tree | {"params": {"learning_rat": 1}})
    assert not validator.is_valid(tree | {"space": {"lr": []}})
