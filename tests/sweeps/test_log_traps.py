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
    assert curve.rungs == {rung: rung / 5 for rung in range(10, 100, 10)}


def test_steps_that_count_through_the_run_give_progress_from_the_second_epoch():
    curve = curve_of(epochs_of("Epoch {epoch}/5 step {whole}/200 loss {loss}"))
    assert (curve.step, curve.rungs) == (200, {20: 5} | {rung: rung / 5 for rung in range(30, 100, 10)})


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
