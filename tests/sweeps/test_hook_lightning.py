"""The hook inside the real Lightning. The script has 10 epochs of 20 steps."""

import json
from pathlib import Path

import pytest

from sweeps.core.messages import AtRung
from sweeps.core.scoring.objective import Objective
from tests.sweeps.hooked import ScriptTrial, by_hand, python_of

pytestmark = pytest.mark.heavy


def lightning(**settings):
    command = [python_of("frameworks"), "with_lightning.py", "${trial_dir}", json.dumps(settings)]
    return ScriptTrial(command, Objective("val_loss", "min"))


@pytest.mark.parametrize(
    ("settings", "epoch"),
    [({}, 20), ({"accumulate_grad_batches": 3}, 7), ({"max_steps": 200, "max_epochs": None}, 20)],
)
def test_paused_between_epochs_it_ends_as_by_hand(settings, epoch):
    trial = lightning(**settings)
    assert [trial.pause(after_rungs=3), trial.pause(after_rungs=5)] == [3 * epoch, 8 * epoch]
    trial.finish()
    assert trial.result == by_hand(*trial.command[:2], "hand", trial.command[3])
    assert [step for step, _ in trial.series("val_loss")] == list(range(epoch, 11 * epoch, epoch))
    assert (trial.curve.score, trial.curve.progress, trial.notes) == (trial.result["val_loss"], 1, [])
    assert trial.series("loss")


@pytest.mark.parametrize(
    ("settings", "can_save"),
    [
        ({"max_epochs": 5, "val_check_interval": 0.5}, [False, True] * 4 + [False]),
        ({"reload_dataloaders_every_n_epochs": 1}, [False] * 9),
    ],
)
def test_where_it_would_not_resume_exactly_it_can_only_be_stopped(settings, can_save):
    assert [one.can_save for one in lightning(**settings).attempt().of(AtRung)] == can_save


NOTES_STATE_FILES = """
import os, sys

def note_state_file(event, arguments):
    if event == "open" and str(arguments[0]).endswith(".pickle") and "r" in str(arguments[1]):
        with open("opened", "a") as file:
            print(os.environ.get("LOCAL_RANK", "0"), os.path.basename(arguments[0]), file=file)

sys.addaudithook(note_state_file)
"""


def test_a_resumed_rank_unpickles_only_its_own_state():
    trial, script = lightning(devices=2, max_epochs=3), Path("with_lightning.py")
    script.write_text(NOTES_STATE_FILES + script.read_text())
    trial.pause(after_rungs=1)
    trial.finish()
    assert set(Path("opened").read_text().splitlines()) == {"0 resume-0.pickle", "1 resume-1.pickle"}
    assert (trial.result["best"][1], trial.notes) == (True, [])
