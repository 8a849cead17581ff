"""A user's project as it is: their configuration file, argparse or Hydra, and nested axes."""

import argparse
import json
import tomllib
from pathlib import Path

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from sweeps import Sweep
from sweeps.scripts.arguments import spelt
from sweeps.scripts.base_config import BaseConfig
from tests.simulation import Simulation
from tests.support import LOSS, plan, refusal, write

OBJECTIVE = "objective: {metric: loss, mode: min}\n"


def command(line, **keys):
    write("t.py", "")
    return Sweep(command=f"t.py {line}", objective=LOSS, **keys)


def lines(line, **keys):
    return [" ".join(trial["command"][1:]) for trial in command(line, **keys).plan()["trials"]]


def copy_of(text, settings, name="base.yaml"):
    return BaseConfig.read(write(name, text), name).with_settings(settings)


def test_a_copy_keeps_what_is_not_set_as_pyyaml_reads_it():
    text = 'a: {ffn: "${a.w}", w: 1, none: , url: http://x/y}\n'
    text += 'old: [no, 010, 1e-5, "1.0", 2030-01-02]\nt: |\n  x\n'
    settings = {"a.w": 1e-5, "old.3": "no", "new.deep": [1, "a: b"], "on": None, "t": "é\n${x}"}
    expected = yaml.safe_load(text)
    expected["a"]["w"], expected["old"][3] = 1e-5, "no"
    expected |= {"new": {"deep": [1, "a: b"]}, "on": None, "t": "é\n${x}"}
    assert yaml.safe_load(copy_of(text, settings)) == expected
    assert "!ref" in copy_of("a: !ref <b>\nb: 1", {"b": 2})


@pytest.mark.parametrize(
    ("name", "changed"),
    [("lr", "lr a b c"), ("a.lr", "a b c"), ("b.lr", "b"), ("c.lr", "c")],
)
def test_a_change_at_an_anchor_reaches_its_aliases_and_one_at_an_alias_only_that(name, changed):
    tree = yaml.safe_load(copy_of("lr: &lr 1\na: &a {lr: *lr}\nb: *a\nc: {<<: *a}", {name: 2}))
    rates = {key: value["lr"] if key != "lr" else value for key, value in tree.items()}
    assert rates == {key: 1 + (key in changed.split()) for key in ("lr", "a", "b", "c")}


def test_json_and_toml_stay_json_and_toml():
    settings = {"optim.lr": 1e-5, "clip": None, "sizes.1": 3}
    as_json = copy_of('{"optim": {"lr": 1}, "clip": 1, "sizes": [1, 2]}', settings, "b.json")
    assert (
        yaml.safe_load(as_json)
        == json.loads(as_json)
        == {"optim": {"lr": 1e-5}, "clip": None, "sizes": [1, 3]}
    )
    as_toml = copy_of("clip = 1\nsizes = [1, 2]\n[optim]\nlr = 1\n", settings | {"new": "a"}, "b.toml")
    assert tomllib.loads(as_toml) == {"optim": {"lr": 1e-5}, "sizes": [1, 3], "new": "a"}


@pytest.mark.parametrize(
    ("line", "keys", "said"),
    [
        ("", {"space": {"optim.lr": [1, 2]}}, "nothing passes the axis `optim.lr`"),
        ("${config}", {"config": {"a": 1}}, "both `config` and `base_config`"),
        ("${config}", {"space": {"name.lr": [1, 2]}}, "`name` is a single value there"),
        ("${config}", {"space": {"sizes.2": [1, 2]}}, "`sizes` is a list of 2 there"),
        ("${config}", {"base_config": "t.py"}, "whose format is unknown"),
        ("${config}", {"base_config": "absent.yaml"}, "No such file"),
        ("${config}", {"base_config": "bad.json"}, "bad.json cannot be read"),
        ("${config}", {"base_config": "bad.yaml"}, "bad.yaml:"),
        ("${config} --all=${args}", {}, "cannot stand inside"),
        ("${config} ${args} --a 1", {"space": {"a": [1, 2]}}, "would overrule the axis `a`"),
    ],
)
def test_what_cannot_work_is_refused(line, keys, said):
    write("base.yaml", "optim: {lr: 1}\nname: x\nsizes: [1, 2]")
    write("bad.json", "{")
    write("bad.yaml", "a: [1\nb: 2")
    assert said in refusal(command(line, **{"base_config": "base.yaml", **keys}).plan)


def test_a_name_that_the_file_lacks_gets_a_note_unless_it_is_for_the_command():
    write("base.yaml", "optim: {lr: 1, wd: 0}")
    keys = {"base_config": "base.yaml", "space": {"optim.lrr": [1, 2]}, "params": {"wd": 1, "gpu": 0}}
    assert [" ".join(note.split()) for note in command("${config} ${gpu}", **keys).plan()["notes"]] == [
        "base.yaml has no `wd`, so it is added. Did you mean `optim.wd`?",
        "base.yaml has no `optim.lrr`, so it is added. Did you mean `optim.lr`?",
    ]


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text("a1 ,'\\\"=[é-"),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)


@given(VALUES)
def test_hydra_reads_each_override_as_it_was_given(value):
    (word,) = spelt("overrides", {"a.b": value}, ())
    assert json.dumps(OverridesParser.create().parse_override(word).value()) == json.dumps(value)


def test_argparse_and_hfargumentparser_read_args_as_they_were_given():
    from dataclasses import make_dataclass

    from transformers import HfArgumentParser

    params = {"lr": -1e-5, "amp": False, "tag": "-a b", "betas": [-1e-7, 0.9], "clip": None, "size": 3}
    words = command("${args}", params=params).plan()["trials"][0]["command"][1:]
    kinds = {"lr": float, "amp": bool, "tag": str, "betas": list[float], "clip": float | None, "size": int}
    fields = make_dataclass("Fields", [(name, kind, None) for name, kind in kinds.items()])
    assert vars(HfArgumentParser(fields).parse_args_into_dataclasses(words)[0]) == params
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    parser.add_argument("--tag")
    assert vars(parser.parse_known_args(words)[0]) == {"lr": -1e-5, "tag": "-a b"}


@pytest.mark.parametrize(
    ("line", "params", "expected"),
    [
        ("${args} ${x:+--x}", {"x": True, "y": True}, "--y true --x"),
        ("--rate ${lr} ${args}", {"lr": 1, "o": {"a": 2}}, "--rate 1 --o.a 2"),
        ("--run_name ${lr} --n ${8 // b} ${args}", {"lr": 1, "b": 2}, "--run_name 1 --n 4 --lr 1 --b 2"),
        ("--o ${o} ${args}", {"o": {"a": 2}}, '--o {"a": 2}'),
        ("${args}", {"args": "mine", "lr": 1}, "mine"),
        ("${overrides} c=${clip}", {"clip": None, "a": {"b": None}}, "a.b=null c=null"),
    ],
)
def test_what_the_command_passes_itself_is_left_out(line, params, expected):
    assert lines(line, params=params) == [expected]


def test_a_parent_and_its_child_are_both_axes():
    assert lines("${overrides}", space={"optim.lr": [1, 2], "optim": ["adam", "sgd"]}) == [
        f"optim={name} optim.lr={lr}" for name in ("adam", "sgd") for lr in (1, 2)
    ]
    task = "trainable: causal_lm\n"
    task += "params: {model: {family: llama, layers: 1, hidden: 32, heads: 2}, data: generated}\n"
    space = "space: {lora: [null, {}], lora.rank: [4, 16], betas.1: [0.5]}\n"
    trials = plan(task + space + OBJECTIVE)["trials"]
    assert [one["params"]["lora"] for one in trials] == [None, {"rank": 4}, {"rank": 16}]
    assert (trials[0]["point"], trials[0]["params"]["betas"]) == ({"lora": None, "betas.1": 0.5}, [0.9, 0.5])


def test_an_index_sets_an_element():
    keys = {"params": {"widths": [8, 8]}}
    assert lines("${widths} ${widths.0}", space={"widths.0": [16, 32]}, **keys) == ["16 8 16", "32 8 32"]
    assert "`widths.2` is no element" in refusal(command("${widths}", space={"widths.2": [1]}, **keys).plan)
    planned = plan("command: echo ${w}\nparams: {w: [8, 8]}\n" + OBJECTIVE, "params.w.1=3")
    assert planned["trials"][0]["params"] == {"w": [8, 3]}


@pytest.mark.parametrize(
    ("line", "params", "expected"),
    [
        (
            "--out o --log o/l.txt --data o/data",
            {},
            "--out ${trial_dir} --log ${trial_dir}/l.txt --data o/data",
        ),
        ("${args}", {"output_dir": "o"}, "--output_dir ${trial_dir}"),
        ("--output_dir ${out} ${args}", {"out": "o"}, "--output_dir ${trial_dir}"),
        ("--out o/${x}", {}, "--out o/1"),
    ],
)
def test_a_shared_output_moves_and_what_is_read_from_there_stays(line, params, expected):
    write("o/data", "")
    assert lines(f"${{x}} {line}", params=params, space={"x": [1, 2]})[0] == f"1 {expected}"


def test_a_seeded_search_that_is_extended_draws_what_a_fresh_one_would():
    def drawn(folder, *lengths):
        space = {"x": {"uniform": [0, 1]}, "y": [1, 2, 3]}
        for trials in lengths:
            keys = {"search": {"sampler": "tpe", "trials": trials}, "prune": "none", "params": {"total": 1}}
            results = Simulation(Sweep(trainable=print, space=space, objective=LOSS, **keys), folder).run()
        return [one.point for one in sorted(results.trials, key=lambda one: one.number)]

    assert drawn("extended", 4, 15, 30) == drawn("fresh", 30)


SCRIPTS = {
    "yaml": """
        import pathlib, sys, yaml
        config = yaml.safe_load(open(sys.argv[1]))
        assert (config["ffn"], config["logs"], set(config)) == ("${width}", "${output_dir}/l", KEYS)
        lr, out = config["optim"]["lr"], config["output_dir"]
    """.replace("KEYS", '{"ffn", "logs", "optim", "output_dir", "data"}'),
    "argparse": """
        import argparse, pathlib
        parser = argparse.ArgumentParser()
        parser.add_argument("--optim.lr", dest="lr", type=float)
        parser.add_argument("--output_dir")
        lr, out = vars(parser.parse_args()).values()
    """,
    "hydra": """
        import hydra, pathlib

        @hydra.main(version_base=None, config_path=".", config_name="base")
        def main(config):
            global lr, out
            lr, out = config.optim.lr, hydra.core.hydra_config.HydraConfig.get().runtime.output_dir

        main()
    """,
}
TRAINS = """
        pathlib.Path(out, "model.pt").write_text(str(lr))
        print(f"epoch 1/1 train/loss=1 val/loss={abs(lr - 2e-5)}")
"""


@pytest.mark.usefixtures("ray_cluster")
@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("yaml", "command: t.py ${config} ${gpu}\nbase_config: base.yaml\nparams: {gpu: 0}"),
        ("argparse", "command: t.py ${args} --output_dir saves"),
        ("hydra", "command: t.py ${overrides}"),
    ],
)
def test_each_kind_of_script_is_swept_from_a_few_lines_and_keeps_its_models_apart(kind, keys):
    write("t.py", SCRIPTS[kind] + TRAINS)
    base = "optim: {lr: 0.1}\nffn: ${width}\noutput_dir: saves\nlogs: ${output_dir}/l\ndata: [d.csv]\n"
    write("base.yaml", base), write("d.csv", "1")
    file = write(
        "s.yaml", keys + "\nspace: {optim.lr: [1e-5, 3e-3]}\nobjective: {metric: val/loss, mode: min}"
    )
    results = Sweep.from_file(file).run()
    assert [(one.dir / "output/model.pt").read_text() for one in results.trials] == ["1e-05", "0.003"]
    assert results.best.score == pytest.approx(1e-5) and not Path("saves").exists()
    if kind == "yaml":
        write("base.yaml", base + "# a comment")
        assert Sweep.from_file(Sweep.from_file(file).export("runs/s") / "sweep.yaml").plan()["trials"]
        for name, text in (("d.csv", "2"), ("base.yaml", base + "seed: 1")):
            write(name, text)
            assert name in refusal(Sweep.from_file(file).run)
