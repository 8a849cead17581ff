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
