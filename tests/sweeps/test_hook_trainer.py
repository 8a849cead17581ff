"""The hook inside a real Hugging Face Trainer. The script has 3 epochs of 20 steps."""

import json
from pathlib import Path

import pytest

from sweeps.core.messages import AtRung, Order, Saved, TrainsAgain
from sweeps.core.scoring.objective import Objective
from tests.sweeps.hooked import ScriptTrial, by_hand, python_of

heavy = pytest.mark.heavy
VERSIONS = [None, "transformers4"]


def trainer(venv=None, gang=(), keys=(), objective=("eval_loss", "min"), **settings):
    command = [python_of(venv), "quiet_trainer.py", "${trial_dir}", json.dumps(settings)]
    return ScriptTrial(command, Objective(*objective), dict(keys), dict(gang))


def same_by_hand(trial):
    return by_hand(*trial.command[:2], "hand", trial.command[3])


@pytest.mark.parametrize("venv", [None, pytest.param("transformers4", marks=heavy)])
def test_paused_in_mid_epoch_it_ends_as_by_hand_with_an_exact_score_at_each_rung(venv):
    trial = trainer(venv, grouped=True, test_set=True)
    assert trial.pause(after_rungs=6) == 30
    trial.finish()
    assert trial.result == same_by_hand(trial)
    assert (trial.notes, trial.result["evaluated_at"]) == ([], [20, 40, 60, 60])
    assert [step for step, _ in trial.series("eval_loss")] == [3, 6, 12, 20, 24, 30, 36, 40, 48, 54, 60]
    assert list(trial.curve.rungs) == [5, 10, 20, 30, 40, 50, 60, 70, 80, 90]
    assert (trial.curve.score, trial.curve.progress) == (trial.result["eval_loss"][2], 1)


@heavy
@pytest.mark.parametrize("venv", VERSIONS)
def test_early_stopping_the_best_model_and_a_plateau_scheduler_notice_nothing(venv):
    trial = trainer(
        venv,
        objective=("eval_loss", "min", "best"),
        patience=5,
        learning_rate=0.3,
        num_train_epochs=8,
        save_strategy="epoch",
        save_total_limit=1,
        load_best_model_at_end=True,
        metric_for_best_model="loss",
        lr_scheduler_type="reduce_lr_on_plateau",
        lr_scheduler_kwargs={"patience": 0, "factor": 0.99},
        logging_steps=7,
    )
    assert [trial.pause(after_rungs=6), trial.pause(after_rungs=1)] == [80, 100]
    trial.finish()
    assert trial.result == same_by_hand(trial)
    assert trial.result["evaluated_at"][-1] == 120
    assert trial.curve.score == min(trial.result["eval_loss"])


@heavy
@pytest.mark.parametrize("venv", VERSIONS)
def test_a_crash_resumes_exactly_with_accumulation_and_loader_workers(venv):
    settings = {"gradient_accumulation_steps": 3, "dataloader_num_workers": 1, "crash_at": 19}
    trial = trainer(venv, gang={"checkpoint_every": 0}, eval_strategy="no", **settings)
    assert "exited with status 3" in trial.attempt().ended.error
    assert 0 < trial.saved[-1].step < 19
    trial.finish()
    assert trial.result == same_by_hand(trial)
    assert (trial.result["evaluated_at"], trial.curve.score_step) == ([], 21)


@heavy
def test_a_script_that_trains_twice_is_scored_by_its_end():
    trial = trainer(twice=True)
    trial.pause(after_rungs=2)
    assert trial.attempt().of(TrainsAgain) == [TrainsAgain()]
    assert trial.result == same_by_hand(trial)
    assert (trial.curve.score, trial.curve.step) == (trial.result["eval_loss"][-1], 120)


@heavy
@pytest.mark.parametrize("is_inexact", [False, True])
def test_persistent_workers_rule_out_a_resume_unless_it_may_be_inexact(is_inexact):
    workers = {"dataloader_num_workers": 1, "dataloader_persistent_workers": True}
    trial = trainer(keys={"checkpoint": {"inexact": is_inexact}}, **workers)
    assert {one.can_save for one in trial.attempt().of(AtRung)} == {is_inexact}
    assert ["are persistent" in note and "inexact: true" in note for note in trial.notes] == [True] * (
        not is_inexact
    )


@heavy
@pytest.mark.parametrize(("file", "cause"), [("optimizer.pt", "Error"), ("model.safetensors", "the weights")])
def test_a_checkpoint_that_does_not_bring_the_training_back_is_given_up(file, cause):
    trial = trainer()
    trial.pause(after_rungs=1)
    (path,) = Path("store").rglob(file)
    data = path.read_bytes()
    path.write_bytes(b"" if file == "optimizer.pt" else data[:-4000] + bytes(4000))
    ended = trial.attempt().ended
    assert (ended.error, cause in ended.unusable_checkpoint) == (None, True)


@heavy
def test_with_pruning_off_nothing_is_added_but_the_model_is_kept():
    trial = trainer(gang={"waits_at_rungs": False, "keeps_final": True})
    assert trial.attempt().of(Saved) == [Saved(60)]
    assert [step for step, _ in trial.series("eval_loss")] == [20, 40, 60]
    assert list(Path("store").rglob("step-60/model.safetensors"))


@heavy
def test_a_script_that_raises_while_it_is_resumed_starts_again_and_has_not_failed():
    trial = trainer(fault="resume")
    trial.pause(after_rungs=1)
    ended = trial.attempt().ended
    assert (ended.error, ended.unusable_checkpoint) == (None, "RuntimeError: an epoch began twice")


@heavy
def test_a_save_that_raises_leaves_no_checkpoint_and_the_training_goes_on_as_by_hand():
    trial = trainer(fault="save", gang={"keeps_final": True})
    outcome = trial.attempt(Order.PAUSE)
    assert (outcome.ended.error, outcome.ended.stopped, outcome.of(Saved)) == (None, False, [])
    assert [one.can_save for one in outcome.of(AtRung)] == [True] + [False] * 9
    assert trial.result == same_by_hand(trial)
    assert "saving it raised ZeroDivisionError" in trial.notes[0]
    assert not list(Path("store").rglob("step-*"))


def test_a_fault_in_the_snapshot_of_the_script_ends_only_the_added_evaluations():
    trial = trainer(fault="snapshot")
    trial.finish()
    cause = "another raised RuntimeError: it cannot be listed"
    assert trial.notes == [f"Only the script's own evaluations count, since {cause}"]
    assert trial.series("eval_loss") == list(zip([20, 40, 60], trial.result["eval_loss"], strict=True))
