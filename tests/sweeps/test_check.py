"""`sweep check`, and the bundled recipes."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from sweeps import Sweep
from sweeps.checking.expectations import Expectation, findings
from sweeps.checking.selection import read_cases, read_patterns, select
from tests.support import LOSS, plan, refusal, sweep, write

from . import functions

FILE = f"""
trainable: {functions.__file__}:descend
objective: {{metric: loss, mode: min}}
limits: {{retries: 0}}
"""


@pytest.mark.heavy
def test_a_check_tells_failing_to_run_from_failing_its_check():
    cases = """cases:
      first: {expect: {loss: {equals: 0.05}}}
      near: {ranks: 2, params: {x: 0.001}, expect: {loss: {equals: first, tolerance: 0.01}}}
      far: {params: {x: 1}, expect: {loss: {equals: first, tolerance: 0.01}, speed: {equals: 1}}}
      broken: {params: {fault: raise}}
      after_broken: {needs: broken}
      left_out: {}
    """
    done = sweep("check", write("s.yaml", FILE + cases), "--junit", "out/junit.xml", "--skip", "left*")
    assert done.returncode == 1, done.stderr
    assert "loss is 1.05, more than 0.01 from the 0.05 of first\n    speed was not reported" in done.stdout
    assert (
        "2 of 5 cases passed.\nFailed to run: broken, after_broken.\nFailed its check: far.\n" in done.stdout
    )
    suite = ElementTree.parse("out/junit.xml").getroot()
    verdicts = {case.get("name"): [child.tag for child in case] for case in suite}
    assert verdicts == {
        "first": [],
        "near": [],
        "far": ["failure"],
        "broken": ["error"],
        "after_broken": ["error"],
        "left_out": ["skipped"],
    }


COMMANDS = """
setup: python -c 'open("order", "a").write("setup ")'
limits: {retries: 0}
cases:
  left: {command: meet.py left right}
  right: {command: meet.py right left}
  last:
    needs: [left, right]
    before: python -c 'open("order", "a").write("before ")'
    command: python -c 'print("step 1/1 loss 2 speed 100 memory 100")'
    expect:
      loss: {equals: baseline}
      speed: {at_least: baseline, within: 5%}
      memory: {at_most: baseline, within: 5%}
"""
MEET = """
import os, sys, time
open(sys.argv[1], "w").close()
deadline = time.time() + 60
while not os.path.exists(sys.argv[2]):
    assert time.time() < deadline, "the cases did not run at the same time"
    time.sleep(0.05)
open("order", "a").write("met ")
"""


def test_cases_of_commands_share_the_devices_wait_for_their_needs_and_keep_baselines():
    write("meet.py", MEET)
    write("s.baselines.json", '{"other": {"last": {"loss": 9}}}')
    done = sweep("check", write("s.yaml", COMMANDS), "--only", "last", "--update-baselines")
    assert done.returncode == 0, done.stdout + done.stderr
    assert Path("order").read_text() == "setup met met before "
    assert json.loads(Path("s.baselines.json").read_text()) == {
        "other": {"last": {"loss": 9}},
        "cpu": {"last": {"loss": 2, "speed": 100, "memory": 100}},
    }


@pytest.mark.parametrize(
    ("rule", "value", "kinds"),
    [
        ({"equals": "baseline"}, 100, []),
        ({"equals": "baseline"}, 99.999, ["failure"]),
        ({"equals": 100, "within": "1%"}, 99.5, []),
        ({"at_least": "baseline", "within": "5%"}, 95, []),
        ({"at_least": "baseline", "within": "5%"}, 94, ["failure"]),
        ({"at_least": "baseline", "within": "5%"}, 106, ["improvement"]),
        ({"at_most": "baseline", "within": "5%"}, 106, ["failure"]),
        ({"at_most": "baseline", "within": "5%"}, 94, ["improvement"]),
    ],
)
def test_expectations(rule, value, kinds):
    expected = {"m": Expectation(**rule)}
    assert [one.kind for one in findings(expected, {"m": value}, {}, {"m": 100})] == kinds
    assert [one.text for one in findings(expected, {}, {}, {"m": 100})] == ["m was not reported"]


def test_cases_are_chosen_by_pattern_or_from_a_file_with_what_they_depend_on():
    cases, _ = read_cases({"data": {}, "gpt_a": {"needs": "data"}, "gpt_b": {}, "llm": {}})
    assert select(cases, ["gpt_*"], []) == (["data", "gpt_a", "gpt_b"], {})
    listed = read_patterns([write("skip.csv", "# broken\r\ndata, llm\r\n")])
    chosen, skipped = select(cases, None, listed)
    assert (chosen, skipped["gpt_a"]) == (["gpt_b"], "it depends on data, which is skipped")
    assert "Did you mean `gpt_a`?" in refusal(select, cases, ["gpt-a"], [])
    assert "need each other" in str(read_cases({"a": {"needs": "b"}, "b": {"needs": "a"}})[1][0])


def test_the_problems_of_all_cases_are_listed():
    message = refusal(
        plan, FILE + "cases:\n  one: {rnaks: 2}\n  two: {expect: {loss: {equals: onee, tol: 1}}}"
    )
    assert "s.yaml:5: unknown key `rnaks`" in message
    assert "s.yaml:6: there is no other case `onee`.\nDid you mean `one`?" in message
    assert "s.yaml:6: unknown key `cases.two.expect.loss.tol`" in message


def test_cases_may_supply_what_the_rest_of_the_file_lacks():
    planned = plan(f"trainable: {functions.__file__}:descend\ncases: {{a: {{objective: {LOSS}}}}}")
    assert (planned["trials"], len(planned["cases"]["a"]["trials"])) == ([], 1)


RECIPES = [
    ("afqmc", "10b", "10b-small", {"tensor": 8}),
    ("llama_pipeline", "full", None, {"pipeline": 4, "virtual_pipeline": 2}),
    ("llama_long_context", "full", None, {"tensor": 4, "context": 2}),
    ("llama_prm", "full", None, {"pipeline": 8}),
]


@pytest.mark.parametrize(("name", "full", "small", "layout"), [*RECIPES, ("layouts", "full", None, {})])
def test_a_full_profile_plans_anywhere_with_notes_and_the_small_one_needs_nothing(name, full, small, layout):
    planned, scaled = (Sweep.from_file(f"{name}.yaml", profile).plan() for profile in (full, small))
    assert (
        planned["trials"][0]["layout"]
        == scaled["trials"][0]["layout"] | layout
        == scaled["trials"][0]["layout"]
    )
    assert any("trials run on GPUs, and there are none" in note for note in planned["notes"])
    notes = [note for one in (scaled, *scaled["cases"].values()) for note in one["notes"]]
    assert all("bundled recipe" in note or "generated data" in note for note in notes)


@pytest.mark.heavy
@pytest.mark.parametrize(("name", "small"), [(name, small) for name, _, small, _ in RECIPES])
def test_each_recipe_trains(name, small):
    results = Sweep.from_file(f"{name}.yaml", small).run()
    assert [trial.state for trial in results.trials] == ["completed"] * 2
    assert results.best.metrics["tokens_per_second"] > 0


@pytest.mark.heavy
def test_every_layout_of_the_layouts_recipe_matches_a_single_rank():
    done = sweep("check", "layouts.yaml")
    assert (done.returncode, "13 of 13 cases passed" in done.stdout) == (0, True), done.stdout + done.stderr
