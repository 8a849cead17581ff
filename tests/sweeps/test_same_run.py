"""A script ends as it does by hand, whether it is left alone or killed and resumed."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest

from sweeps.core.messages import Order
from tests.sweeps.hooked import ScriptTrial, by_hand, python_of
from tests.sweeps.script_parts import LABELS, SPLITS, STATES, UNSAVEABLE, Script

heavy = pytest.mark.heavy
QUICK_DRAWS = (0, 2)
DRAWS = int(os.environ.get("SWEEP_EXAMPLES", 48))


def trial_of(script, venv=None, **keys):
    """It saves wherever it can."""
    Path("train.py").write_text(script.text)
    python = python_of("frameworks" if script.framework == "lightning" else venv)
    return ScriptTrial([python, "train.py", "${trial_dir}"], keys=keys, gang={"checkpoint_every": 0})


def killed(trial, step):
    Path("kill_at").write_text(str(step))
    assert "signal 9" in trial.attempt().ended.error
    return trial.saved[-1].step if trial.saved else 0


def go_on(trial):
    """As the driver does. Returns why the resume did not count, if it did not."""
    if not trial.saved:
        shutil.rmtree(trial.dir)
    ended = trial.attempt().ended
    if ended.unusable_checkpoint or ended.has_evaluation_left_trace:
        trial.saved = []
        shutil.rmtree(trial.dir)
        trial.finish(hook_may_save=False, hook_may_evaluate=not ended.has_evaluation_left_trace)
    else:
        assert not (ended.error or ended.stopped), ended.error
    return ended.unusable_checkpoint


def drawn(number):
    draw = random.Random(number)
    script = Script(
        framework=("trainer", "lightning")[number % 2],
        split=draw.choices(list(SPLITS), [4, 1, 1])[0],
        labels=draw.choice(list(LABELS)),
        states=tuple(name for name in STATES if draw.random() < (0.1 if name in UNSAVEABLE else 0.4)),
        saves=draw.random() < 0.3,
        loads_best=draw.random() < 0.3,
        stops_early=draw.random() < 0.3,
    )
    return script, draw.randint(8, 18 if script.stops_early else 24)


@pytest.mark.parametrize(
    "number", [pytest.param(one, marks=() if one in QUICK_DRAWS else heavy) for one in range(DRAWS)]
)
def test_a_script_made_of_random_parts(number, monkeypatch):
    script, kill_at = drawn(number)
    trial = trial_of(script)
    saved_at = killed(trial, kill_at)
    refusal = go_on(trial)
    trained_on = set(map(int, (trial.dir / "trained_on").read_text().split()))
    assert not trained_on & set(trial.result["dev"])
    assert trial.curve.score == trial.result["score"]
    if UNSAVEABLE & {*script.states}:
        assert "`scales`, which cannot be saved" in "".join(trial.notes)
    elif script.split == "entropy":
        assert "rows were other ones" in refusal
    else:
        assert (saved_at > 0, refusal, trial.notes) == (True, None, [])
    if script.split == "seeded":
        monkeypatch.setenv("PYTHONHASHSEED", "0")
        assert trial.result == by_hand(trial.command[0], "train.py", "hand")
        shutil.rmtree(trial.dir)
        undisturbed = ScriptTrial(trial.command)
        undisturbed.finish()
        expected = json.loads(Path("hand/result.json").read_text())
        assert (undisturbed.result, undisturbed.curve.score) == (expected, expected["score"])


@heavy
@pytest.mark.parametrize(
    ("framework", "venv"), [("trainer", None), ("trainer", "transformers4"), ("lightning", None)]
)
def test_all_kinds_of_state_come_back_over_several_pauses_and_kills(framework, venv):
    trial = trial_of(Script(framework, states=tuple(one for one in STATES if one not in UNSAVEABLE)), venv)
    killed(trial, 9)
    assert trial.attempt(Order.PAUSE).ended.stopped
    killed(trial, 22)
    assert (go_on(trial), trial.notes) == (None, [])
    assert trial.result == by_hand(trial.command[0], "train.py", "hand")


IN_A_FILE = """
    def scale_by_calls(x):
        with open(out.parent / "calls", "a") as file:
            file.write(".")
        return x * (1 + (out.parent / "calls").stat().st_size / 10)
    network.layers.register_forward_pre_hook(lambda module, given: scale_by_calls(*given))
"""
ROUNDING = "network.layers.register_forward_hook(lambda *given: given[2] * (1 + os.urandom(1)[0] * 1e-8))"
UNSEEDED_TENSOR = """
    bias = torch.tensor(numpy.random.default_rng().random(3), dtype=torch.float32)
    network.layers.register_forward_hook(lambda *given: given[2] + bias)
"""


@heavy
@pytest.mark.parametrize("framework", ["trainer", "lightning"])
@pytest.mark.parametrize(
    ("more", "cause"),
    [(IN_A_FILE, "when it was repeated"), (ROUNDING, None), (UNSEEDED_TENSOR, "`bias` has other values")],
    ids=["state in a file", "rounding", "unseeded tensor"],
)
def test_what_no_checkpoint_can_have_is_found_by_the_checks_but_rounding_is_not(framework, more, cause):
    trial = trial_of(Script(framework, more=more))
    assert trial.pause(after_rungs=1)
    refusal = go_on(trial)
    assert (cause in refusal and "`checkpoint.inexact: true`" in refusal) if cause else refusal is None


@heavy
def test_labels_from_a_set_under_a_hash_seed_of_the_users_are_found():
    trial = trial_of(Script(labels="set"))
    trial.gang["env"] = {"PYTHONHASHSEED": "1"}
    killed(trial, 10)
    trial.gang["env"] = {"PYTHONHASHSEED": "2"}
    assert "its training rows were other ones" in go_on(trial)


@heavy
def test_inexact_goes_on_all_the_same():
    trial = trial_of(Script(split="entropy", states=("iterator",)), checkpoint={"inexact": True})
    assert killed(trial, 20) > 0
    assert (go_on(trial), trial.notes) == (None, [])


@heavy
@pytest.mark.parametrize(
    "holder",
    [
        "before_batch.append",
        "(lambda call: network.register_forward_pre_hook(lambda *_: [call(0), None][1]))",
    ],
)
def test_an_evaluation_that_would_advance_an_iterator_does_not_count(holder):
    """Where the collator holds it, that is known beforehand, and the script starts only once."""
    more = f"""
        def noises():
            for number in itertools.count():
                yield number / 100
        noise = noises()
        def add_noise(x):
            network.scale = 1 + next(noise)
            return x
        {holder}(add_noise)
    """
    trial = trial_of(Script(more=more))
    trial.gang = {}
    first = trial.attempt().ended
    assert first.has_evaluation_left_trace == ("hook" in holder)
    if first.stopped:
        trial.finish(hook_may_evaluate=False)
    assert "Only the script's own evaluations count" in trial.notes[0] and "noise" in trial.notes[0]
    assert trial.result == by_hand(trial.command[0], "train.py", "hand")


@heavy
def test_a_generator_in_the_transform_of_a_hugging_face_data_set_is_put_back():
    more = """
        import datasets
        def Rows(some):
            noise = random.Random(0)
            def transform(batch):
                return batch | {"x": torch.tensor(batch["x"]) + noise.random()}
            columns = [dict(row=r["row"], x=r["x"].tolist(), labels=label_of[r["name"]]) for r in some]
            return datasets.Dataset.from_list(columns).with_transform(transform)
    """
    trial = trial_of(Script(more=more), "frameworks")
    assert killed(trial, 16) > 0
    assert (go_on(trial), trial.notes) == (None, [])
    assert trial.result == by_hand(trial.command[0], "train.py", "hand")
