import itertools
import shutil
import subprocess
import sys

import numpy as np
import pytest

from sweeps import Sweep
from sweeps.core.hardware import Hardware, Placement
from sweeps.kinds import fingerprints
from sweeps.own.search_spaces import Layout
from tests.support import LOSS, plan, refusal, sweep, write

PAIRS = """
trainable: pair_classification
params: {model: {layers: 1, hidden: 48, heads: 6}, data: generated}
objective: {metric: accuracy, mode: max}
"""


def train(trial): ...


def ids(planned):
    return [trial["id"] for trial in planned["trials"]]


def recipe(*options, profile=None):
    return Sweep.from_file("afqmc.yaml", profile, options)


def test_the_gpu_profile_is_the_reference_grid():
    planned = recipe(profile="gpu").plan()
    points = [tuple(trial["point"].values()) for trial in planned["trials"]]
    assert points == list(itertools.product([1e-5, 2e-5, 3e-5], [32, 16], [3, 5, 8]))
    assert {trial["ranks"] for trial in planned["trials"]} == {2}
    expected = {"seed": 1234, "max_length": 128, "warmup_fraction": 0.065, "weight_decay": 0.1}
    assert planned["trials"][0]["params"].items() >= {**expected, "precision": "fp16"}.items()


@pytest.mark.parametrize(("gpus", "profile", "ranks"), [(0, "demo", 2), (1, "gpu", 1), (8, "gpu", 2)])
def test_the_recipe_follows_the_hardware(monkeypatch, gpus, profile, ranks):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", f'{{"GPU": {gpus}}}')
    planned = recipe().plan()
    assert (planned["profile"], len(planned["trials"]), planned["trials"][0]["ranks"]) == (profile, 18, ranks)


def test_what_the_machine_lacks_is_a_note_in_a_plan_and_a_refusal_in_a_run(monkeypatch, own_folder):
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"GPU": 2}')
    lacking = recipe("parallel.tensor=4", "params.data=absent")
    for text in ("\n".join(lacking.plan()["notes"]), refusal(lacking.run)):
        assert "a trial needs 4 GPUs on one node, and the largest node has 2" in text
        assert "absent does not exist" in text
    assert not list(own_folder.iterdir())


def test_an_id_is_what_determines_the_result():
    (original,) = ids(plan(PAIRS))
    for same in (
        "name=other",
        "params.seed=1234",
        "params.log_interval=7",
        "prune=none",
        "space.epochs=[3.0]",
    ):
        assert ids(plan(PAIRS, same)) == [original]
    for other in ("params.seed=1", "parallel.tensor=2", "parallel.zero=1", "params.model.layers=2"):
        assert ids(plan(PAIRS, other)) != [original]


def test_ids_are_those_that_released_folders_hold():
    assert ids(plan(PAIRS)) == ["5f41870effc8"]


def test_ids_survive_moving_the_project():
    write("a/s.yaml", PAIRS.replace("generated", "data"))
    shutil.copytree("a", "b")
    assert ids(Sweep.from_file("a/s.yaml").plan()) == ids(Sweep.from_file("b/s.yaml").plan())


def test_equal_points_are_one_trial_and_excluded_ones_have_a_reason():
    planned = Sweep(trainable=train, objective=LOSS, space={"x": (1, 1.0, 2, 3)}, where=["x < 3"]).plan()
    assert [trial["params"] for trial in planned["trials"]] == [{"x": 1}, {"x": 2}]
    assert [(left["params"], left["reason"]) for left in planned["excluded"]] == [
        ({"x": 3}, "breaks `x < 3`")
    ]


def test_searched_layouts_that_do_not_fit_are_excluded():
    planned = plan(PAIRS, "space.parallel.tensor=[1, 2, 4]")
    assert [trial["ranks"] for trial in planned["trials"]] == [1, 2]
    (left,) = planned["excluded"]
    assert left["params"]["parallel.tensor"] == 4
    assert "6 % 4 != 0" in left["reason"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["parallel.pipeline=3"], "the model has 4 layers and 4 % 3 != 0"),
        (
            ["backend=megatron", "parallel={pipeline: 2, virtual_pipeline: 3}"],
            "each stage has 2 layers and 2 % 3",
        ),
        (["parallel.tensor=4"], "2 key-value heads and 2 % 4 != 0"),
        (["parallel={tensor: 2, context: 4}"], "each tensor rank has 2 attention heads and 2 % 4 != 0"),
        (["parallel.data=3"], "batch_size is 32 and 32 % 3 != 0"),
        (["parallel.sequence=true"], "no tensor ranks"),
        (["parallel={tensor: 2, sequence: true}"], "which DeepSpeed does not have"),
        (["parallel={tensor: 2, pipeline: 2}"], "neither tensor nor context ranks on DeepSpeed"),
        (["parallel={pipeline: 2, zero: 2}"], "a pipeline needs whole gradients"),
        (["params.model={family: gpt2, kv_heads: null}", "parallel.tensor=2"], "cannot split a `gpt2` model"),
        (["backend=megatron", "parallel.zero=2"], "Megatron shards the optimiser alone"),
        (["backend=megatron", "parallel.context=2"], "needs TransformerEngine"),
        (["params.model={family: bert, kv_heads: null}"], "a causal model is needed"),
        (["params.deepspeed={train_batch_size: 8}"], "use params.batch_size"),
        (["params.split=1"], "the weights of train, dev and test"),
        (["params.split=9999,1"], "leaves none of the 400 documents for dev"),
    ],
)
def test_what_cannot_run_is_refused_at_plan_time(options, expected):
    text = """
        trainable: causal_lm
        params: {model: {family: llama, layers: 4, hidden: 32, heads: 4, kv_heads: 2}, data: generated}
        objective: {metric: loss, mode: min}
    """
    assert plan(text)["trials"][0]["memory"]["weights"] > 0
    assert expected in refusal(plan, text, *options)


def test_random_points_are_seeded_in_range_and_extend():
    def drawn(trials, seed=0):
        space = {"lr": {"loguniform": [1e-6, 1e-2]}, "n": {"int": [1, 4]}, "on": [True, 1]}
        search = {"sampler": "random", "trials": trials, "seed": seed}
        planned = Sweep(trainable=train, objective=LOSS, space=space, where=["n != 2"], search=search).plan()
        return [trial["params"] for trial in planned["trials"]]

    points = drawn(60)
    assert drawn(10) == points[:10] != drawn(10, seed=1)
    assert {point["n"] for point in points} == {1, 3, 4}
    assert {type(point["on"]) for point in points} == {bool, int}
    assert all(1e-6 <= point["lr"] <= 1e-2 for point in points)
    assert 1e-5 < np.median([point["lr"] for point in points]) < 1e-3


def test_the_ends_of_a_sampled_range_are_checked():
    message = refusal(plan, PAIRS + "space: {dropout: {uniform: [0, 1]}}\nsearch: {sampler: tpe, trials: 5}")
    assert "s.yaml:4: space.dropout is 1.0, but it should be less than 1" in message


def test_python_values_are_made_plain_or_refused():
    planned = Sweep(trainable=train, objective=LOSS, space={"x": np.arange(2), "y": range(1)}).plan()
    assert [trial["params"] for trial in planned["trials"]] == [{"x": 0, "y": 0}, {"x": 1, "y": 0}]
    assert "cannot be stored as JSON" in refusal(
        Sweep(trainable=train, objective=LOSS, params={"f": len}).plan
    )


def test_planning_imports_nothing_heavy():
    code = "import sys, sweeps; sweeps.Sweep.from_file('afqmc.yaml', 'gpu').plan(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "transformers", "deepspeed", "mlflow", "optuna", "pandas"} & set(modules)


@pytest.mark.parametrize(
    ("node", "device", "ranks", "gangs"),
    [
        ({"CPU": 2}, "cpu", 1, 2),
        ({"CPU": 2}, "cpu", 16, 1),
        ({"CPU": 2, "GPU": 8}, "gpu", 1, 8),
        ({"CPU": 2, "GPU": 6}, "gpu", 1, 6),
        ({"CPU": 30, "NPU": 8}, "npu", 2, 4),
    ],
)
def test_cores_never_limit_the_gangs_on_accelerators(node, device, ranks, gangs):
    hardware = Hardware((node,))
    assert hardware.device("auto") == device
    assert Placement(hardware, device, 1).gangs_that_fit(Layout(data=ranks)) == gangs


def test_a_files_fingerprint_follows_its_local_imports_and_ignores_comments(own_folder):
    file = write(own_folder / "train.py", "import os\nfrom lib import maths\n")
    write("lib/maths.py", "A = 1")
    before = fingerprints.of_file(file, own_folder)
    assert set(before) == {"train.py", "lib/maths.py"}
    write("lib/maths.py", "A  =  1  # one")
    assert fingerprints.of_file(file, own_folder) == before
    write("lib/maths.py", "A = 2")
    assert fingerprints.of_file(file, own_folder) != before


def test_a_functions_fingerprint_follows_what_it_names():
    def fingerprint(scale, offset):
        names = {"__name__": "notebook"}
        exec(f"SCALE = {scale}\ndef helper(): return {offset}\ndef train(t): return SCALE * helper()", names)
        return fingerprints.of_function(names["train"])

    assert fingerprint(1, 2) == fingerprint(1, 2)
    assert len({fingerprint(1, 2), fingerprint(3, 2), fingerprint(1, 3)}) == 3


@pytest.mark.parametrize(
    ("metric", "mode", "said"),
    [
        ("eval_accuracy", "min", ["minimised"]),
        ("val/loss", "max", ["maximised"]),
        ("reward_loss", "min", []),
        ("neg_log_loss", "max", []),
    ],
)
def test_a_mode_that_makes_the_worst_trial_win_gets_a_note(metric, mode, said):
    notes = Sweep(trainable=print, objective={"metric": metric, "mode": mode}).plan()["notes"]
    assert [note.split(".")[0].split()[-1] for note in notes if "mode:" in note] == said


def test_a_program_may_have_modules_with_the_names_of_our_other_packages():
    names = ("search_spaces", "trainables", "dashboards")
    for name in names:
        write(f"{name}.py", f"OWN = {name!r}")
    script = """
        import dashboards
        from sweeps import Sweep
        planned = Sweep.from_file("afqmc.yaml").plan()
        import sweeps.decision.report, search_spaces, trainables
        print(len(planned["trials"]), search_spaces.OWN, trainables.OWN, dashboards.OWN)
    """
    done = sweep(write("program.py", script), program=[sys.executable])
    assert done.stdout.split() == ["18", *names], done.stderr
