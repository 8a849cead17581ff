"""`sweep check`, and the bundled recipes."""

from xml.etree import ElementTree

import pytest

from sweeps import Sweep
from tests.support import LOSS, plan, refusal, sweep, write

from . import functions

FILE = f"""
trainable: {functions.__file__}:descend
objective: {{metric: loss, mode: min}}
limits: {{retries: 0}}
"""


def test_a_check_tells_failing_to_run_from_failing_its_check():
    cases = """cases:
      first: {expect: {loss: {equals: 0.05}}}
      near: {ranks: 2, params: {x: 0.001}, expect: {loss: {equals: first, tolerance: 0.01}}}
      far: {params: {x: 1}, expect: {loss: {equals: first, tolerance: 0.01}, speed: {equals: 1}}}
      broken: {params: {fault: raise}}
    """
    done = sweep("check", write("s.yaml", FILE + cases), "--junit", "out/junit.xml")
    assert done.returncode == 1, done.stderr
    assert "loss is 1.05, more than 0.01 from the 0.05 of first\n    speed was not reported" in done.stdout
    assert "2 of 4 cases passed" in done.stdout
    suite = ElementTree.parse("out/junit.xml").getroot()
    verdicts = {case.get("name"): [child.tag for child in case] for case in suite}
    assert verdicts == {"first": [], "near": [], "far": ["failure"], "broken": ["error"]}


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
