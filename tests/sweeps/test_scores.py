"""A trial's score is that of the model which the user gets, and only a trial that is done has one."""

import json
import sys

import pytest

from sweeps import Results, Sweep
from sweeps.core.messages import Ended, Noted, TrainsAgain
from sweeps.core.scoring.curve import Curve, Report
from sweeps.core.scoring.objective import Objective
from sweeps.importing import import_script
from tests.simulation import Simulation
from tests.support import LOSS, SWEEP, Gang, isolated, sweep, write
from tests.sweeps.hooked import ScriptTrial, starts_of

heavy = pytest.mark.heavy


def curve_of(objective, reports):
    curve = Curve(objective)
    for report in reports:
        curve.add(report)
    return curve


@pytest.mark.parametrize(
    ("at", "returns", "score", "is_noted"),
    [
        ("last", 0.63, 0.63, True),
        ("last", 0.9, 0.9, False),
        ("last", 0, 0.9, False),
        ("best", 0.95, 0.9, False),
    ],
)
def test_a_float_that_a_function_returns_is_its_last_word(at, returns, score, is_noted):
    def folds(trial):
        for fold, accuracy in enumerate([0.5, 0.5, 0.9], 1):
            trial.report({"accuracy": accuracy}, step=fold, total=3)
        return returns

    objective = Objective("accuracy", "max", at)
    with Gang(folds, 1, ".") as gang:
        outcome = gang.run(curve=Curve(objective))
    assert (curve_of(objective, outcome.of(Report)).score, bool(outcome.of(Noted))) == (score, is_noted)


@pytest.mark.parametrize("at", ["last", "best"])
def test_a_script_that_loads_its_best_model_is_pruned_by_its_best_and_scored_by_the_one_it_loads(at):
    reports = [Report(n, 10, {"loss": one}, keeps_best=True) for n, one in enumerate([3, 1, 2, 4, 5], 1)]
    curve = curve_of(Objective("loss", "min", at), [*reports, Report(5, 10, {"loss": 2}, loaded_step=3)])
    assert (curve.rungs, curve.score, curve.score_step) == ({10: 3, 20: 1, 30: 1, 40: 1, 50: 1}, 2, 3)


def run(text, *options):
    done = sweep("run", write("s.yaml", text), *options, program=isolated(SWEEP))
    assert done.returncode == 0, done.stdout + done.stderr
    return Results.load("runs/s"), done.stderr


NOISY_LABELS = """
import sys
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

torch.manual_seed(0)
signal = torch.randint(2, (200,))
labels, tokens = signal ^ (torch.rand(200) < 0.15).long(), torch.stack([signal, torch.arange(2, 202)], 1)
if len(sys.argv) == 2:
    model = BertForSequenceClassification.from_pretrained(sys.argv[1])
    sys.exit(print(model(tokens[100:], labels=labels[100:]).loss.item()))
rows = [{"input_ids": one, "labels": label} for one, label in zip(tokens, labels)]
config = BertConfig(vocab_size=202, hidden_size=24, num_hidden_layers=1, intermediate_size=24)
arguments = TrainingArguments(
    sys.argv[1], learning_rate=float(sys.argv[2]), max_steps=40, lr_scheduler_type="constant",
    per_device_train_batch_size=100, per_device_eval_batch_size=100, eval_strategy="steps", eval_steps=4,
    save_steps=4, load_best_model_at_end=True, save_total_limit=1, disable_tqdm=True,
)
trainer = Trainer(BertForSequenceClassification(config), arguments, None, rows[:100], rows[100:])
trainer.train()
trainer.save_model()
"""


@heavy
def test_with_the_best_model_loaded_each_export_has_its_stated_score():
    write("train.py", NOISY_LABELS)
    results, _ = run(
        "{command: 'train.py ${trial_dir} ${lr}', space: {lr: [0.0001, 0.01]}, "
        "objective: {metric: eval_loss, mode: min}}"
    )
    assert (results.best.params["lr"], results.best.score_step < 40) == (0.01, True)
    for trial in results.trials:
        exported = sweep("export", "runs/s", trial.id, "-o", trial.id)
        assert (exported.returncode, "Its score is from" in exported.stdout + exported.stderr) == (0, False)
        measured = sweep("train.py", trial.id, program=[sys.executable]).stdout
        assert float(measured) == pytest.approx(trial.score, rel=1e-5)


@heavy
@pytest.mark.parametrize("mode", ["disabled", "offline"])
@pytest.mark.parametrize(
    ("before", "after", "score"),
    [
        ("", "", 0.5),
        ("run.define_metric('val_acc', summary='max')", "", 0.9),
        ("wandb.define_metric('val_*', summary='mean')", "", 2 / 3),
        ("", "wandb.summary['val_acc'] = 0.8", 0.8),
        ("", "run.summary.update({'val_acc': 0.8})", 0.8),
        ("run.summary.val_acc = 0.8", "", 0.5),
    ],
)
def test_the_summary_of_wandb_decides(mode, before, after, score):
    logs = "for value in (0.6, 0.9, 0.5):\n    run.log({'val_acc': value})"
    write(
        "train.py", f"import wandb\nrun = wandb.init(mode={mode!r})\n{before}\n{logs}\n{after}\nrun.finish()"
    )
    trial = ScriptTrial(["train.py"], Objective("val_acc", "max"))
    trial.finish()
    assert (trial.curve.score, len(trial.notes)) == (pytest.approx(score), score != 0.5)


@heavy
def test_an_imported_wandb_sweep_has_the_winner_that_wandb_shows():
    write(
        "summary.py",
        """
        import sys, wandb
        run = wandb.init(mode="disabled")
        run.define_metric("val_acc", summary="max")
        for value in (curve := {"--lr=0.1": [0.6, 0.9, 0.5], "--lr=0.01": [0.5, 0.6, 0.7]}[sys.argv[1]]):
            run.log({"val_acc": value})
        run.summary["val_acc"] = max(curve)
        """,
    )
    theirs = "{program: summary.py, method: grid, metric: {name: val_acc, goal: maximize}, "
    theirs += "parameters: {lr: {values: [0.1, 0.01]}}}"
    best = run(import_script(write("wandb.yaml", theirs)).text)[0].best
    assert (best.params["lr"], best.score) == (0.1, 0.9)


SIGNALLED = """
import os, signal, subprocess, sys
{handler}
try:
    for step in range(1, 41):
        print(f"step {{step}}/40, loss 0.5", flush=True)
        if step == 8:
            {action}
except KeyboardInterrupt:
    pass
"""
POLITE = "signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))"
HELPER = f"import signal, sys, os; {POLITE}; os.kill(os.getpid(), 15)"


@pytest.mark.parametrize(
    ("command", "handler", "action", "keys", "is_signalled"),
    [
        ("train.py", POLITE, "os.kill(os.getpid(), 15)", {}, True),
        ("train.py", POLITE, "os.kill(os.getpid(), 15)", {"metrics": {"format": "plain"}}, True),
        ("train.py", "signal.signal(2, signal.default_int_handler)", "os.kill(os.getpid(), 2)", {}, True),
        ("bash run.sh", "", "os.kill(os.getpid(), 9)", {}, True),
        ("bash run.sh", "", "break", {}, False),
        ("train.py", POLITE, "os._exit(0)", {}, False),
        ("train.py", "", f"subprocess.run([sys.executable, '-c', {HELPER!r}]); break", {}, False),
        ("train.py", "signal.signal(signal.SIGALRM, print)", "os.kill(os.getpid(), 14); break", {}, False),
    ],
)
def test_a_signal_to_the_script_alone_is_told_from_an_early_stop(
    command, handler, action, keys, is_signalled
):
    write("train.py", SIGNALLED.format(handler=handler, action=action))
    write("run.sh", "python train.py\necho done")
    trial = ScriptTrial(command, Objective("loss", "min"), keys)
    assert (trial.attempt().ended, trial.curve.step) == (Ended(was_signalled=is_signalled), 8)


def test_a_real_early_stop_completes_and_shows_its_step():
    keys = {"trainable": print, "objective": LOSS, "space": {"x": [0, 1]}, "prune": "none"}
    stops = Simulation(Sweep(**keys), fault=lambda given, step: given.params["x"] and step == 6 and Ended())
    assert [(one.outcome, one.progress, one.early_stop_step) for one in stops.run().trials] == [
        ("completed", 1, None),
        ("completed early, at step 5", 0.25, 5),
    ]


def test_a_script_is_paused_only_on_request():
    write("train.py", "")
    for folder, keys, is_paused in (("plain", {}, False), ("asked", {"pause": True}, True)):
        script = Sweep(command="train.py ${x}", space={"x": range(6)}, objective=LOSS, checkpoint=keys)
        simulation = Simulation(script, folder)
        assert simulation.run().best.score == 0.05
        assert (len(simulation.assignments) > 6) == is_paused


def test_trials_that_were_pruned_on_a_first_training_run_again_once_a_second_is_seen():
    def simulate(space):
        def trains_again(assignment, step):
            if step == 20 and assignment.params["x"] == 0.5:
                simulation.controller.handle(assignment.id, [TrainsAgain()])

        keys = {"space": {"x": space}, "search": {"start": [{"x": 0}, {"x": 1}, {"x": 9}]}}
        simulation = Simulation(
            Sweep(command="train.py ${x}", objective=LOSS, **keys),
            loss=lambda params, step: -params["x"] if step == 20 else params["x"] + 0.1 / step,
            fault=trains_again,
        )
        return simulation.run(), simulation

    write("train.py", "")
    assert {one.point["x"]: one.state for one in simulate([0, 1, 9])[0].trials}[9] == "pruned"
    results, simulation = simulate([0, 1, 9, 0.5])
    assert (results.best.score, {one.state for one in results.trials}) == (-9, {"completed"})
    assert "trains more than once" in "".join(simulation.watcher.notes)
    results, simulation = simulate([0, 1, 9, 0.5, 20])
    assert (results.best.score, [one.may_prune for one in simulation.assignments]) == (-20, [False])


COIN_FLIPS = """
import json, random, sys
import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

torch.manual_seed(0)
rows = [{"input_ids": torch.tensor([n]), "labels": label} for n, label in enumerate(torch.randint(2, (500,)))]
random.shuffle(rows)
config = BertConfig(vocab_size=500, hidden_size=24, num_hidden_layers=1, intermediate_size=24)
arguments = TrainingArguments(
    sys.argv[1], learning_rate=float(sys.argv[2]), num_train_epochs=50, per_device_train_batch_size=400,
    per_device_eval_batch_size=100, save_strategy="no", disable_tqdm=True,
)
Trainer(
    BertForSequenceClassification(config), arguments, None, rows[:400], rows[400:],
    compute_metrics=lambda out: {"accuracy": (out.predictions.argmax(1) == out.label_ids).mean()},
).train()
"""


@heavy
@pytest.mark.parametrize("pause", [None, True])
def test_an_unseeded_split_of_coin_flips_scores_as_coin_flips_do(pause):
    write("train.py", COIN_FLIPS)
    keys = {"command": "train.py ${trial_dir} ${lr}", "space": {"lr": [0.01, 0.011, 0.012]}}
    keys |= {"objective": {"metric": "eval_accuracy", "mode": "max"}, "checkpoint": {"pause": pause}}
    results, said = run(json.dumps(keys))
    assert max(trial.score for trial in results.trials) < 0.72
    assert (max(map(starts_of, results.trials)) > 1, "could not be resumed" in said) == (bool(pause), False)


@heavy
def test_added_evaluations_draw_nothing_from_a_masking_collators_generator():
    write(
        "train.py",
        """
        import sys, torch, transformers as t
        torch.manual_seed(0)
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]
        tokenizer = t.BertTokenizer(vocab={word: n for n, word in enumerate(words)})
        rows = [{"input_ids": [5 + (row + n) % 8 for n in range(16)]} for row in range(200)]
        model = t.BertForMaskedLM(t.BertConfig(vocab_size=13, hidden_size=24, num_hidden_layers=1))
        collator = t.DataCollatorForLanguageModeling(tokenizer, seed=1)
        arguments = t.TrainingArguments(sys.argv[1], save_strategy="no")
        trainer = t.Trainer(model, arguments, collator, rows[:168], rows[168:])
        trainer.train()
        print("FINAL", trainer.evaluate()["eval_loss"])
        """,
    )
    trial = ScriptTrial(["train.py", "${trial_dir}"], gang={"env": {"OMP_NUM_THREADS": "1"}})
    trial.finish()
    by_hand = sweep("OMP_NUM_THREADS=1", sys.executable, "train.py", "hand", program=["env"]).stdout
    assert (len(trial.curve.rungs), f"FINAL {trial.curve.score}") == (10, by_hand.splitlines()[-1])
