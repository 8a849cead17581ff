"""Lines of logs that are easy to misread."""

import pytest

from tests.sweeps.log_reading import curve_of, parsed


def test_commas_separate_thousands():
    found = parsed("step 2,500/10,000 | loss 0.5,tps: 1,212,480.5, lr=0.1")
    assert found["last"] == {"step": 2500, "loss": 0.5, "tps": 1212480.5, "learning_rate": 0.1}
    assert found["total"] == 10000
    assert curve_of("rate 12,480", "rate", patterns={"rate": r"rate (\S+)"}).score == 12480


@pytest.mark.parametrize("written", ["0,523", "1,52", "1,5234", "1234,567", "1,234,56"])
def test_digits_with_another_comma_are_left_unread(written):
    assert parsed(f"step 1 lr 0.1 loss {written}")["last"] == {"step": 1, "learning_rate": 0.1}


def bar(step, total):
    return f"\r{100 * step // total}%|#| {step}/{total} [00:01<00:02,  9.00it/s]"


def evaluation(epoch, batches, redrawn):
    metrics = {"eval_loss": 1 / (1 + epoch), "epoch": epoch}
    return f"{bar(0, batches)}{bar(batches, batches)}\r{metrics}\n{''.join(redrawn)}"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("batches", [3, 50, 70])
def test_an_evaluations_bar_is_not_the_runs_progress(order, batches):
    text = bar(0, 50)
    for epoch in range(1, 6):
        text += evaluation(epoch, batches, [bar(10 * epoch, 50), bar(batches, batches)][::order])
    curve = curve_of(text, "eval_loss")
    assert (curve.rungs, curve.step) == ({20: 1 / 2, 40: 1 / 3, 60: 1 / 4, 80: 1 / 5}, 50)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("before", ["", bar(9, 9), evaluation(0, 3, [bar(3, 3)]) * 2])
def test_the_only_evaluation_of_a_run_is_at_its_last_step(order, before):
    found = parsed(before + bar(0, 30) + bar(30, 30) + evaluation(1, 3, [bar(30, 30), bar(3, 3)][::order]))
    assert (found["last"]["step"], found["total"], found["last"]["eval_loss"]) == (30, 30, 0.5)


def test_a_bar_that_starts_after_a_late_dict_does_not_give_its_step():
    found = parsed(bar(9, 30) + "\r{'loss': 0.7}\n" + bar(0, 3) + bar(1, 3) + bar(3, 3) + bar(10, 30))
    assert (found["last"], found["total"]) == ({"step": 10, "loss": 0.7}, 30)


@pytest.mark.parametrize(
    "line",
    [
        '{"current_steps": 10, "total_steps": 20, "loss": 0.9}',
        '{"loss": 0.9, "global_step/max_steps": "10/20"}',
        "{'loss': 0.9, 'global_step/max_steps': '10/20'}",
    ],
)
def test_the_steps_of_llama_factory_and_swift(line):
    found = parsed(line)
    assert (found["last"]["step"], found["total"], found["last"]["loss"]) == (10, 20, 0.9)


def epochs_of(line, epochs=range(1, 6), steps=(10, 20, 30, 40)):
    """Each loss is the number of its line."""
    places = [(epoch, step) for epoch in epochs for step in steps]
    return "".join(
        line.format(epoch=epoch, step=step, whole=10 * count, loss=count) + "\n"
        for count, (epoch, step) in enumerate(places, 1)
    )


@pytest.mark.parametrize("first", [0, 1])
def test_steps_that_start_again_each_epoch_count_through_the_run(first):
    text = epochs_of("Epoch {epoch}/5 step {step}/40 loss {loss}", range(first, first + 5))
    curve = curve_of(text)
    assert (curve.step, curve.progress) == (200, 1)
    assert curve.rungs == {rung: rung / 5 for rung in (5, *range(10, 100, 10))}


def test_steps_that_count_through_the_run_are_placed_once_the_second_epoch_shows_it():
    curve = curve_of(epochs_of("Epoch {epoch}/5 step {whole}/200 loss {loss}"))
    assert (curve.step, curve.rungs) == (200, {rung: rung / 5 for rung in (5, *range(10, 100, 10))})


def test_a_short_last_epoch_does_not_look_like_steps_that_start_again():
    found = parsed("Epoch 1/3 step 100/250 loss 2\nEpoch 2/3 step 200/250 loss 1\n")
    assert (found["last"]["step"], found["total"]) == (200, 250)


@pytest.mark.parametrize(
    "line",
    [
        "epoch {epoch} step {step}/40 loss {loss}",
        "epoch {epoch} step {step} loss {loss}",
        '{{"epoch": {epoch}, "step": {step}, "loss": {loss}}}',
    ],
)
def test_one_epoch_is_not_taken_for_the_run_where_their_number_is_unknown(line):
    curve = curve_of(epochs_of(line))
    assert (curve.step, curve.rungs, curve.progress, curve.score) == (200, {}, 0, 20)
    assert curve_of(epochs_of(line), total=200).rungs[50] == 10


def test_the_users_number_of_epochs_completes_the_total():
    assert curve_of(epochs_of("epoch {epoch} step {step}/40 loss {loss}"), epochs=5).rungs[50] == 10
    assert curve_of("epoch 0 step 20/40 loss 1", epochs=1).rungs == {50: 1}


def test_a_line_with_only_an_epoch_belongs_to_the_last_step():
    found = parsed("step 100/300 loss 0.1\nepoch 1/3 val_loss 0.6\n")
    assert (found["last"]["step"], found["total"], found["last"]["eval_loss"]) == (100, 300, 0.6)
    assert parsed("epoch 1/3 lr 0.1\nstep 100 loss 0.1\n")["total"] is None


@pytest.mark.parametrize(
    "line",
    [
        "epoch 3/3 | val_loss 0.8 | best val_loss 0.6",
        "epoch 3/3 | best val loss: 0.6 | val loss: 0.8",
        "epoch 3/3 val_loss 0.8 (best: epoch 1, val_loss 0.6)",
        "epoch 3/3 val_loss 0.8, best epoch 1, val_loss 0.6",
        "epoch 3/3 val_loss 0.8\nEpoch 3: no better than the lowest val_loss 0.6",
        "epoch 3/3: new best val_loss 0.8",
    ],
)
def test_a_best_so_far_is_not_the_current_value(line):
    last = parsed(line)["last"]
    assert (last["step"], last["epoch"], last["eval_loss"]) == (3, 3, 0.8)


@pytest.mark.parametrize(
    "text",
    [
        "Epoch 1/2 | val loss: 0.8 | train loss: 0.1 | train acc: 99% | val acc: 0.71 | test acc: 0.65",
        "Epoch 1/2 | Test: acc 0.65 | Train: loss 0.1 acc 0.99 | Validation: loss 0.8 acc 0.71",
        "Epoch 1 | train loss 0.1 acc 0.99 | val loss 0.8 | val acc 0.71 | weighted val acc 0.5\n"
        "Test evaluation - acc: 65%",
        "epoch 1 train_loss=0.1 train_acc=0.99 valid_loss=0.8 valid_acc=0.71 test_acc=0.65",
        "[train] epoch 1 loss 0.1 acc 0.99\n[dev] epoch 1 loss 0.8 acc 0.71\nTest accuracy: 65/100",
        "Epoch 1/2\n-----\ntrain Loss: 0.1 Acc: 0.99\nval Loss: 0.8 Acc: 0.71\ntest Acc: 0.65",
    ],
)
def test_each_split_has_its_own_names(text):
    wanted = {"loss": 0.1, "eval_loss": 0.8, "accuracy": 0.71, "train_accuracy": 0.99, "test_accuracy": 0.65}
    assert {name: parsed(text)["last"].get(name) for name in wanted} == wanted


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_the_only_split_of_a_log_gives_the_bare_names_too(split):
    last = parsed(f"epoch 1 {split} loss 0.5 {split} acc 0.7 {split} f1 0.6")["last"]
    assert [last[name] for name in ("loss", "accuracy", "f1")] == [0.5, 0.7, 0.6]


def test_a_name_that_the_log_uses_is_not_given_to_another_metric():
    last = parsed("step 1 loss 0.5 acc 0.9\nstep 1 train_loss 0.6 val_acc 0.7\n")["last"]
    assert [last[name] for name in ("loss", "accuracy", "eval_accuracy")] == [0.5, 0.9, 0.7]
    assert curve_of("epoch 1/2 train acc 0.9\nepoch 1/2 val acc 0.7\n", "accuracy").rungs == {50: 0.7}


@pytest.mark.parametrize(
    ("text", "step", "total"),
    [
        ("Epoch [2/3], Step [50/100], Loss: 0.5", 50, None),
        ("Epoch [1/3], Step [100/100], Loss: 1\nEpoch [2/3], Step [50/100], Loss: 0.5", 150, 300),
        ("Epoch 1/3\nstep 100/100 loss 1\n== Epoch 2/3 ==\nstep 50/100 loss 0.5", 150, 300),
        ("step 100/300 loss 1\nEpoch 1/3\nstep 200/300 loss 0.5", 200, 300),
        ("Train Epoch: 1 [640/60000 (1%)]\tLoss: 0.5", 640, 60000),
        ("Epoch: [0][ 10/500] Time 0.3 Loss 0.5", 10, 500),
        ("epoch 1/3 batch 90/90 loss 0.5", 90, 270),
        ("Epoch: [2/3] loss 0.5", 2, 3),
        ("| epoch   1 |   200/  900 batches | loss 0.5", 200, 900),
        ("| end of epoch 2 | loss 0.5", 2, None),
        ("Epoch 1 | iter 46 step 2 | loss train: 0.5, val: n/a", 2, None),
        ("Epoch: [0] [5/9] loss: 0.5\nTest: [ 0/50] loss: 9", 5, 9),
        ("iter 250: loss 0.5, time 35.2ms, time per step 3", 250, None),
        ("epoch 1 iter 3/9 global_step 12 loss 0.5", 12, None),
        ("(Runner pid=12) step:2 - train/loss:0.5", 2, None),
        ("[Step 2/8] loss = 0.5", 2, 8),
        ("01/02/2030 03:04:05 - INFO - __main__ - step 2/8 loss 0.5", 2, 8),
        ("INFO:root:step 2/8 loss 0.5\nINFO:root:epoch: 100, batch_size: 32", 2, 8),
        ("step 2/8 loss 0.5\n[eval] step 3/20 loss 9", 2, 8),
    ],
)
def test_the_ways_of_writing_progress(text, step, total):
    found = parsed(text)
    assert (found["last"]["step"], found["total"], found["last"]["loss"]) == (step, total, 0.5)


def test_a_splits_bare_name_is_a_loss_only_where_the_log_shows_that():
    losses = parsed("[train] iter 20: loss 2.9\n[eval] iter 20: train 2.95 val 3.05")["last"]
    percentages = parsed("[train] iter 20: loss 2.9\n[eval] iter 20: train 71.0 val 65.0")["last"]
    assert (losses["eval_loss"], percentages.get("eval_loss"), percentages["val"]) == (3.05, None, 65)
