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
