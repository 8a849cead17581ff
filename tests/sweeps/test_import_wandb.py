"""`sweep import` of W&B sweep files."""

import json

import pytest

from sweeps.importing import import_script
from tests.support import refusal, write
from tests.sweeps.importing import imported

HEAD = "program: train.py\nmetric: {name: val/loss, goal: minimize}\n"


def wandb_file(parameters, rest="method: grid"):
    return write("wandb.yaml", f"{HEAD}{rest}\nparameters: {parameters}\n")


@pytest.mark.parametrize(
    ("written", "axis", "is_remarked"),
    [
        ("min: 1, max: 4", "{int: [1, 4]}", False),
        ("min: 1.0, max: 4", "{uniform: [1.0, 4]}", False),
        ("distribution: log_uniform_values, min: 1e-5, max: 0.1", "{loguniform: [1e-5, 0.1]}", False),
        ("distribution: log_uniform, min: -1, max: 0", "{loguniform: [0.367879441171, 1.0]}", False),
        ("distribution: inv_log_uniform, min: 0, max: 1", "{loguniform: [0.367879441171, 1.0]}", False),
        ("distribution: q_uniform, min: 10, max: 33, q: 8", "{int: [8, 32], step: 8}", False),
        ("distribution: q_uniform, min: 0.1, max: 0.3, q: 0.1", "[0.1, 0.2, 0.3]", False),
        ("distribution: q_log_uniform_values, min: 8, max: 32, q: 8", "[8, 16, 24, 32]", True),
        ("distribution: normal, mu: 5, sigma: 2", "{uniform: [1, 9]}", True),
        ("values: [a, b], probabilities: [0.9, 0.1]", "[a, b]", True),
    ],
)
def test_a_distribution_becomes_its_axis_or_has_a_remark_at_its_line(written, axis, is_remarked):
    planned, made = imported(wandb_file(f"{{x: {{{written}}}}}", "method: bayes\nrun_cap: 6"))
    assert (f"  x: {axis}\n" in made.text, planned["to_sample"]) == (True, 6)
    assert [remark[:7] for remark in made.remarks] == ["line 5:"] * is_remarked


@pytest.mark.parametrize(
    "macro",
    [
        *("args", "args_no_hyphens", "args_no_equals", "args_no_boolean_flags", "args_json"),
        *("args_append_hydra", "args_override_hydra"),
    ],
)
def test_the_script_gets_the_arguments_that_the_agent_would_give(macro):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    values = {
        "batch-size": 8,
        "lambda": 0.5,
        "bias": True,
        "fast": False,
        "seed": None,
        "sizes": [1, "a"],
        "config": "it's $HOME",
        "model.name": "模型",
    }
    parameters = {name: {"values": [value]} for name, value in values.items()}
    parameters |= {"opt": {"parameters": {"kind": {"values": ["sgd"]}, "lr": {"value": 0.1}}}}
    values |= {"opt": {"kind": "sgd", "lr": 0.1}}
    rest = f"method: grid\ncommand: ['${{env}}', python3, '${{program}}', '${{{macro}}}']"
    (trial,) = imported(wandb_file(json.dumps(parameters), rest))[0]["trials"]
    expected = create_sweep_command_args({"args": {name: {"value": one} for name, one in values.items()}})
    assert trial["command"] == ["python3", "train.py", *expected[macro]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("command: train.py\nspace: {lr: [1]}", "wandb.yaml:1: there are no parameters"),
        (f"{HEAD}method: best\nparameters: {{x: {{value: 1}}}}", "wandb.yaml:3: `method` must be"),
        (f"{HEAD}method: grid\nparameters: {{x: 1}}", "wandb.yaml:4: the parameter `x` needs `value`"),
        (f"{HEAD}method: grid\nparameters: {{x: {{min: 2, max: 1}}}}", "has no values"),
        ("method: grid\nparameters: {x: {value: 1}}", "`program` is missing"),
        (
            "method: grid\nparameters: {x: {value: 1}}\ncommand: [a, '${args_json_file}']",
            "cannot be imported",
        ),
    ],
)
def test_a_file_that_cannot_be_imported_rightly_is_refused(text, expected):
    assert expected in refusal(import_script, write("wandb.yaml", text))


@pytest.mark.parametrize(
    ("metric", "objective"),
    [
        ("{name: eval/F1, goal: maximize}", "{metric: eval_f1, mode: max}"),
        ("{name: val_acc.max, goal: maximize}", "{metric: val_acc, mode: max, at: best}"),
    ],
)
def test_the_metric_is_the_objective(metric, objective):
    file = write(
        "wandb.yaml", f"{{program: t.py, method: grid, metric: {metric}, parameters: {{x: {{value: 1}}}}}}"
    )
    assert f"objective: {objective}\n" in import_script(file).text


def test_a_target_ends_the_search():
    text = "program: t.py\nmethod: grid\nmetric: {name: f1, goal: maximize, target: 0.9}"
    text += "\nparameters: {x: {values: [1]}}"
    write("t.py", "")
    made = imported(write("w.yaml", text))[1]
    assert ("search: {target: 0.9}" in made.text, made.remarks) == (True, [])
