"""Logs whose meaning shows only part of the way through, totals from flags, and help with unread logs."""

import re

import pytest

from sweeps import Sweep
from tests.support import LOSS, refusal, write
from tests.sweeps.log_reading import curve_of, parsed

BATCHES = "".join(f"Epoch: [{{0}}][{n:2d}/30]\tLoss 1.0 (1.0)\tAcc@1  95.00 ( 95.00)\n" for n in (1, 11, 21))
EVALUATION = "Test: [1/5]\tLoss 2.1 (2.1)\tAcc@1  10.00 ( 10.00)\n"


@pytest.mark.parametrize(
    ("epoch", "metric", "score"),
    [
        (BATCHES + EVALUATION + " *   Acc@1 40.000 Acc@5 90.000\n", "acc@1", 40),
        (BATCHES + EVALUATION + "Test: Total time: 0:05:02\n* Acc@1 40.0 loss 2.0\n", "acc@1", 40),
        (BATCHES + EVALUATION, "acc@1", None),
        (BATCHES + "Validating...\nloss 2.0, Acc@1 40.0\n", "acc@1", 40),
        (BATCHES + "Epoch {0} Acc@1 40.0\n", "acc@1", 40),
        (BATCHES, "acc@1", 95),
        ("Epoch {0} loss 1 acc 0.1\nval loss 2 acc 0.4\n", "accuracy", 0.4),
        ("Epoch {0} loss 1 acc 0.1\nTest set: loss 2, Accuracy: 40/100 (40%)\n", "accuracy", 0.4),
        ("Epoch {0} Total Loss: 1, Acc: 0.1 - Valid Loss: 2 Acc:0.4\n", "accuracy", 0.4),
        (
            "Train Epoch: {0} [50/60 (83%)] Loss: 0.5 Accuracy: 10%\nTest set: Accuracy: 4/10\n",
            "accuracy",
            0.4,
        ),
        ("epoch {0} train f1 0.1\nepoch {0} dev f1 0.4\n", "f1", 0.4),
        (
            '{{"step": {0}, "split": "train", "f1": 0.1}}\n{{"step": {0}, "split": "val", "f1": 0.4}}\n',
            "f1",
            0.4,
        ),
    ],
)
def test_a_name_that_training_and_validation_share_is_validations(epoch, metric, score):
    text = "".join(map(epoch.format, range(3)))
    assert parsed(text)["last"].get(metric) == score
    assert curve_of(text, metric).score == score


def test_a_retracted_value_is_not_the_best():
    curve = curve_of("epoch 1/4 f1 0.1\nepoch 2/4 f1 0.2\nval f1 0.5\nepoch 3/4 f1 0.3\n", "f1")
    assert (curve.score, curve.rungs, curve.latest["train_f1"]) == (0.5, {50: 0.5}, 0.3)


def test_one_test_at_the_end_does_not_take_the_name_and_a_test_score_is_said_to_be_one():
    assert parsed("epoch 1 acc 0.5\nepoch 2 acc 0.6\nTest acc 0.4")["last"]["accuracy"] == 0.6
    (note,) = parsed("epoch 1 loss 1\nTest acc 0.4")["notes"]
    assert "`accuracy` is from the log's lines about the test set" in note


def passes(epochs, end="Epoch {}/40  val_loss 1\n", steps=(25, 50, 75), of="/80"):
    return "".join(
        "".join(f"step {n}{of} loss 1\n" for n in steps) + end.format(e + 1) for e in range(epochs)
    )


@pytest.mark.parametrize(
    ("text", "step", "total"),
    [
        (passes(3) + "step 25/80 loss 1", 265, 3200),
        (passes(1), 75, 3200),
        (passes(2, end=""), 155, None),
        (passes(3, steps=[80]), 240, 3200),
        (passes(2, of=""), 150, None),
        ("step 1/9 loss 1\nstep 2/9 loss 1\nstep 1/9 loss 1\nstep 3/9 loss 1", 3, 9),  # a rank that lags
        ("step 50/100 loss 1\nEpoch 1/2 val_loss 1\nstep 100/100 loss 1\nEpoch 2/2 val_loss 1", 100, 100),
        ("epoch 1/2 loss 1\nepoch 2/2 loss 1\nepoch 1/2 loss 1", 3, None),
    ],
)
def test_steps_that_start_again_count_on(text, step, total):
    assert (parsed(text)["last"]["step"], parsed(text)["total"]) == (step, total)


@pytest.mark.parametrize(
    ("text", "flags", "progress"),
    [
        ("iter 20: loss 1", {"flag_steps": 100}, 0.2),
        ("iter 20/40: loss 1", {"flag_steps": 100}, 0.5),
        ("iter 20: loss 1\niter 120: loss 1", {"flag_steps": 100}, 0),
        ("epoch 2 loss 1", {"flag_epochs": 8, "flag_steps": 100}, 0.25),
        ("epoch 2 loss 1\nepoch 9 loss 1", {"flag_epochs": 8}, 0),
        ('{"epoch": 2, "loss": 1}', {"flag_epochs": 8}, 0.25),
        ("epoch 1 step 10/10 loss 1\nepoch 2 step 10/10 loss 1", {"flag_epochs": 8}, 0.25),
    ],
)
def test_flags_give_the_total_where_the_log_has_none_until_it_goes_past_them(text, flags, progress):
    assert curve_of(text, clues=flags).progress == progress


PREFIX = "[2030-01-02 03:04:05 vit] (main.py 22): INFO "


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("epoch 2: train loss :: 0.55, dev acc :: 0.71", {"loss": 0.55, "accuracy": 0.71}),
        ("epoch 1: {'accuracy': 0.86, 'f1': np.float64(0.9)}", {"accuracy": 0.86, "f1": 0.9}),
        (" validation results on CLOZE | total examples: 1.0E+02 | avg accuracy: 4.0E-01", {"accuracy": 0.4}),
        (f"{PREFIX}Train: [14/300][30/51]\teta 0:02:21 lr 0.1\tloss 6.4 (6.2)", {"loss": 6.4, "epoch": 14}),
        (
            f"{PREFIX}Train: [1/3][30/51] loss 6\n{PREFIX}Test: [0/9] Loss 1 Acc@1 8\n{PREFIX} * Acc@1 79.5",
            {"acc@1": 79.5},
        ),
        ("Train: 3 [  50/251 ( 20%)]  Loss: 4.1 (4.2)  LR: 1.0e-01", {"loss": 4.1, "epoch": 3}),
        (
            "2030-01-02 03:04:05,120 EPOCH 1 done: loss 0.5 - lr 0.02\n"
            "2030-01-02 03:04:06,183 DEV : loss 0.07 - f1-score (micro avg)  0.76",
            {"loss": 0.5, "eval_loss": 0.07, "f1_score": 0.76},
        ),
        ("Epoch 2 - Global Steps: 40 - Valid Loss: 0.3 - Valid Accuracy: 0.8", {"step": 40, "accuracy": 0.8}),
        (
            "| epoch 010  20 / 82 loss=1.27 (1.50), wps=962\n"
            "| epoch 010 | valid on 'valid' subset | valid loss 1.94 | valid ppl 3.83",
            {"loss": 1.27, "eval_loss": 1.94},
        ),
        ("iter: 000200 - valid loss: 0.4 - acc full seq: 0.7", {"eval_loss": 0.4, "step": 200}),
    ],
)
def test_further_ways_to_print(text, expected):
    last = parsed(text)["last"]
    assert {name: last.get(name) for name in expected} == expected


def test_a_trainers_summary_alone_shows_its_format():
    text = "100%|##########| 1/1 [00:01<00:00,  1.00it/s]\n{'train_runtime': 2.5, 'train_loss': 1.75}"
    assert parsed(text)["format"] == "huggingface"


FOLDS = "Fold 1{0}Epoch 1/1 val_loss 0.5\nFold 2{0}Epoch 1/1 val_loss 0.8\nCV mean val_loss 0.65"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (FOLDS.format(" "), 0.65),
        (FOLDS.format("\n"), 0.65),
        ("[E 1 | it 50] loss {total 9.1E-01, aux 0.2}\n[E 1 | it 100] loss {total 5.5E-01, aux 0.1}", 0.55),
    ],
)
def test_an_unread_log_gets_a_pattern_that_reads_it(text, value):
    found = parsed(text)
    assert not found["last"].keys() & {"loss", "eval_loss", "val_loss"}
    name, pattern = re.search(r"patterns: \{(\w+): '(.*)'\}\}", found["notes"][0]).groups()
    assert curve_of(text, name, format=None, patterns={name: pattern}).score == value


SLOW_STARTER = """
    import sys, time
    kind = int(sys.argv[1])
    first, last = (1.6, 0.1) if kind == 4 else (0.8 + kind / 10, 0.4 + kind / 10)
    for epoch in range(1, 11):
        loss = first + (last - first) * (epoch - 1) / 9
        for step in range(10, 101, 10):
            print(LINE, flush=True)
            time.sleep(0.05 if epoch == 1 else 0)
        print(END, flush=True)
"""


@pytest.mark.usefixtures("ray_cluster")
class TestRuns:
    @pytest.mark.parametrize(
        ("line", "end", "flags"),
        [
            ('f"step {step}/100 loss {loss}"', 'f"Epoch {epoch}/10 val_loss {loss}"', ""),
            ('f"iter {100 * epoch - 100 + step} loss {loss}"', '""', "--max_iters 100"),
        ],
    )
    @pytest.mark.parametrize("concurrent", [1, 6])
    def test_a_first_epoch_that_looks_like_the_whole_run_prunes_no_winner(self, line, end, flags, concurrent):
        write("t.py", SLOW_STARTER.replace("LINE", line).replace("END", end))
        keys = {"limits": {"concurrent": concurrent}, "resources": {"cpus_per_rank": 0.25}}
        space = {"kind": [1, 2, 3, 4, 5, 6]}
        results = Sweep(command=f"t.py ${{kind}} {flags}", space=space, objective=LOSS, **keys).run()
        assert (results.best.params, results.best.score) == ({"kind": 4}, pytest.approx(0.1))
        assert all(one.details.status.lessons for one in results.trials if one.pruned)

    def test_a_total_from_a_flag_prunes(self):
        script = "import sys, time\nfor n in range(101):\n "
        write("t.py", script + "print(f'iter {n}: loss {int(sys.argv[1]) + 1 / (n + 1)}'); time.sleep(0.01)")
        keys = {"space": {"x": [1, 2, 3, 4, 5]}, "limits": {"concurrent": 1}}
        results = Sweep(command="t.py ${x} --max_iters=100", objective=LOSS, **keys).run()
        assert (results.best.params, any(one.pruned for one in results.trials)) == ({"x": 1}, True)

    def test_the_overfitted_trial_loses_and_the_test_set_is_named(self, capsys):
        text = (BATCHES.replace("95.00", "{1}") + EVALUATION + " * Acc@1 {2}\n").format
        write("0.1.txt", text(0, 95, 40) + text(1, 95, 40))
        write("0.01.txt", text(0, 75, 70) + text(1, 75, 70))
        objective = {"metric": "Acc@1", "mode": "max", "at": "best"}
        best = Sweep(command="cat ${lr}.txt", space={"lr": [0.1, 0.01]}, objective=objective).run().best
        assert (best.params, best.score) == ({"lr": 0.01}, 70)
        assert "`Acc@1` is from the log's lines about the test set" in capsys.readouterr().err

    def test_an_objective_that_is_not_found_gets_its_likeliest_line(self):
        write("a.txt", "loaded 50 rows\nthe final score was 0.5.\nsaved 2 files")
        keys = {"command": "cat a.txt", "objective": {"metric": "score", "mode": "max"}}
        said = refusal(Sweep(**keys).run)
        assert "The likeliest line is:\n  the final score was 0.5." in said
        patterns = {"score": re.search(r"\{score: '(.*)'\}", said)[1]}
        assert Sweep(**keys, metrics={"patterns": patterns}).run().best.score == 0.5
