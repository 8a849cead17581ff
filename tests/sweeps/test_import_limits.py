"""A script with too many turns is refused long before they have been walked."""

from unittest import mock

import pytest

from sweeps.importing import import_script
from sweeps.importing.bash.interpreter import Interpreter
from tests.support import refusal, write
from tests.sweeps.importing import commands

JOB = "python t.py --a $a --b $b --c $c"


def nested(head, body):
    return "\n".join([*(head.replace("@", name) for name in "abc"), body, *["done"] * 3])


@pytest.mark.parametrize("head", ["for @ in $(seq 999); do", "for ((@ = 0; @ < 999; @++)); do"])
@pytest.mark.parametrize(("body", "cause"), [(JOB, "more than 50,000 jobs"), ("x=$c", "come to an end")])
def test_three_loops_of_999_are_refused_after_a_few_turns(head, body, cause):
    with mock.patch.object(Interpreter, "run", autospec=True, side_effect=Interpreter.run) as run:
        said = refusal(import_script, write("job.sh", nested(head, body)))
    assert (said.startswith("job.sh:2:"), cause in said) == (True, True), said
    assert run.call_count < 10_000


def test_a_long_loop_whose_later_turns_start_nothing_is_imported():
    inner = "for b in $(seq 20); do python t.py --a $a --b $b; done"
    assert len(commands(f"for a in $(seq 5000); do if [ $a -lt 5 ]; then {inner}; fi; done")) == 80


def test_long_loops_that_are_left_early_are_imported():
    leaving = "\n".join(f"for {name} in $(seq 999); do [ ${name} -gt 4 ] && break" for name in "abc")
    assert len(commands("\n".join([leaving, JOB, *["done"] * 3]))) == 64
