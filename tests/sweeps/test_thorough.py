"""`sweep doctor --thorough`."""

import math
import re

import numpy
import pytest

from sweeps import thorough
from tests.support import sweep


@pytest.mark.heavy
def test_this_machine_passes_on_both_backends():
    done = sweep("doctor", "--thorough")
    assert done.returncode == 0, done.stdout + done.stderr
    passed = re.findall(
        r"^ok +tiny sweep on (\w+), 2 CPU ranks: paused and exported", done.stdout, re.MULTILINE
    )
    assert passed == ["deepspeed", "megatron"]


@pytest.mark.parametrize(
    ("curve", "logit", "agrees"),
    [
        ([1, 0.5], 2, True),
        ([1, 0.501], 2, False),
        ([1, 0.5], 2.001, False),
        ([1, math.nan], 2, False),
        ([1], 2, False),
    ],
)
def test_any_number_that_is_off_fails_it(curve, logit, agrees):
    expected = thorough._Numbers([[1, 0.5]], numpy.array([2.0]))
    assert thorough._compare(thorough._Numbers([curve], numpy.array([logit])), expected)[0] == agrees
