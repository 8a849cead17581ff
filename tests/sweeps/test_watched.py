"""What decides a score besides the parameters is watched, and a change is put to the user."""

import argparse
import shutil
from pathlib import Path

import pytest

from sweeps import Sweep
from tests.simulation import Simulation
from tests.support import LOSS, ROOT, holders_of, refusal, write

COMMAND = {"command": "train.py ${x} --config base.yaml"}


def run(on_change=None, **keys):
    write("train.py", "def train(trial): ...")
    keys = keys if "command" in keys else {"trainable": "train.py:train", **keys}
    simulation = Simulation(Sweep(objective=LOSS, space={"x": [1, 2]}, **keys))
    simulation.run(on_change=on_change)
    return simulation.steps


@pytest.mark.parametrize(
    "keys",
    [
        COMMAND,
        {"command": "train.py ${x} --config=base.yaml"},
        {"command": "train.py ${x} @${name}.yaml", "params": {"name": "base"}},
        {"command": "torchrun train.py ${x}", "before": "train.py ./base.yaml"},
        {"params": {"model": {"configs": ["base.yaml"]}}},
    ],
)
def test_a_settings_file_that_a_command_or_a_parameter_names(keys):
    write("base.yaml", "offset: 0\nsizes: [1, 2]")
    assert run(**keys) == 40
    Path("base.yaml").write_bytes(b"\xef\xbb\xbf# the same\r\noffset:   0\r\nsizes:\r\n- 1\r\n- 2\r\n")
    assert run(**keys) == 0
    write("base.yaml", "offset: '0'\nsizes: [1, 2]")
    assert "base.yaml changed since 2 trials" in refusal(run, **keys)
    assert (run("keep", **keys), run(**keys)) == (0, 0)
    Path("base.yaml").unlink()
    assert run("redo", **keys) == 40


@pytest.mark.parametrize(("name", "same"), [("c.json", '{ "a":1 }'), ("c.toml", "a=1 # one")])
def test_json_and_toml_count_by_their_values(name, same):
    first = '{"a": 1}' if name == "c.json" else "a = 1"
    for text, steps in ((first, 40), (same, 0)):
        write(name, text)
        assert run(params={"config": name}) == steps
    write(name, first.replace("1", "2"))
    assert f"{name} changed" in refusal(run, params={"config": name})


def test_a_file_that_the_trials_write_is_no_change():
    keys = {"params": {"results": "out.json"}}
    for text, steps in (("1", 40), ("2", 0), ("3", 0)):
        assert run(**keys) == steps
        write("out.json", text)


def test_a_variable_is_watched_and_not_stored_and_a_renewed_secret_is_no_change():
    def env(secret, **more):
        return {
            "SCALE": "plenty",
            "HF_TOKEN": secret,
            "HF_PAT": secret,
            "DB": f"pg://ann:{secret}@db/x",
            **more,
        }

    assert (run(env=env("first-secret")), run(env=env("new"))) == (40, 0)
    assert "env.SCALE changed" in refusal(run, env=env("new", SCALE="little"))
    assert "env.MAX_TOKEN_COUNT changed" in refusal(run, env=env("new", MAX_TOKEN_COUNT=512))
    assert holders_of("plenty", "sim") + holders_of("first-secret", "sim") == []


def test_a_file_that_a_variable_names_and_a_variable_that_a_command_takes_from_the_shell(monkeypatch):
    keys = {"command": "train.py ${x} ${env.RATE} ${env.SLURM_JOB_ID}", "env": {"CONFIG": "hidden.yaml"}}
    write("hidden.yaml", "a: 1")
    monkeypatch.setenv("RATE", "1")
    run(**keys)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert (run(**keys), holders_of("hidden.yaml", "sim")) == (0, [])
    monkeypatch.setenv("RATE", "2")
    write("hidden.yaml", "a: 2")
    assert "env.RATE and the file in env.CONFIG changed" in refusal(run, **keys)


@pytest.mark.parametrize(
    ("edit", "name"),
    [
        ({"metrics": {"patterns": {"loss": r"val=(\S+)"}}}, "`metrics.patterns`"),
        ({"workdir": "other"}, "`workdir`"),
        ({"setup": "train.py --prepare"}, "`setup`"),
    ],
)
def test_how_logs_are_read_and_where_a_command_runs(edit, name):
    write("other/train.py", "def train(trial): ...")
    run(**COMMAND)
    assert f"{name} changed" in refusal(run, **COMMAND | edit)
    assert run(**COMMAND, workdir="./") == 0


def test_format_1_has_no_record_of_them_which_is_no_change_and_is_watched_from_then_on():
    def resume(*options):
        return Simulation(Sweep.from_file("project/sweep.yaml", set=options), "project/stored").run()

    shutil.copytree(ROOT / "tests/compatibility/format_1/command", "project")
    assert "`metrics.total` changed" in refusal(resume, "metrics.total=9")
    write("project/base.yaml", "offset: 1")
    assert resume("env.NEW=1").best.id == "174ff55eff3a"
    write("project/base.yaml", "offset: 2")
    assert "base.yaml and env.NEW changed since 3 trials" in refusal(resume)


@pytest.mark.parametrize("name", ["c.yaml", "c.json"])
def test_a_secret_that_is_renewed_inside_a_settings_file_is_no_change(name):
    for secret, steps in (("hf_first", 40), ("hf_second", 0)):
        write(name, f'{{"hub": {{"hf_token": "{secret}"}}, "pad_token": "<pad>"}}')
        assert run(params={"config": name}) == steps
    write(name, '{"hub": {"hf_token": "hf_second"}, "pad_token": "</s>"}')
    assert f"{name} changed" in refusal(run, params={"config": name})


def test_a_function_is_watched_for_the_parsed_arguments_that_it_reads_and_for_its_helper_modules():
    def run_with(**arguments):
        args = argparse.Namespace(**arguments)

        def train(trial):
            import scoring

            trial.report({"loss": scoring.OFFSET * args.scale})

        return run(trainable=train)

    write("scoring.py", "OFFSET = 1")
    assert (run_with(scale=1, trials=2), run_with(scale=1, trials=3)) == (40, 0)
    write("scoring.py", "OFFSET = 2")
    assert "the argument scale and the module scoring changed" in refusal(run_with, scale=2)
