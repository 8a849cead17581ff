"""Under `reuse_ranks`, a function's streams, handlers and open files do not reach the next trial."""

import textwrap

import pytest

from sweeps.core.messages import Ended, Entry
from tests.support import Gang, write

HEAD = """
import io, logging, os, sys

class Tee:
    def __init__(self, *streams):
        self.streams = streams
    def write(self, text):
        for stream in self.streams:
            stream.write(text)
    def flush(self):
        pass

kept = []
"""


def two_trials(body):
    """`body` runs at the start of each. It may set `say`, which then gets the trial's name."""
    lines = f"say, out = print, trial.dir / 'own.log'\n{body}\nsay(trial.params['name'])"
    lines += "\ntrial.report({'loss': 1}, 1, 1)"
    file = write("train.py", f"{HEAD}\ndef train(trial):\n{textwrap.indent(lines, '    ')}")
    with Gang(
        Entry(file=str(file.absolute()), function="train", path=(".",)), 1, ".", reuse_ranks=True
    ) as gang:
        outcomes = [gang.run({"name": name}) for name in ("first", "second")]
    assert [one.ended for one in outcomes] == [Ended(), Ended()]
    return outcomes


@pytest.mark.parametrize(
    ("body", "file", "stays_warm"),
    [
        ("sys.stdout = Tee(sys.stdout)", "rank-0.log", True),
        ("sys.stdout = io.TextIOWrapper(sys.stdout.buffer)", "rank-0.log", True),
        ("sys.stdout = os.fdopen(1, 'w')", "rank-0.log", True),
        ("sys.stdout = sys.stderr = Tee(sys.stdout, open(out, 'w'))", "own.log", True),
        ("say = lambda text: print(text) or sys.stdout.close()", "rank-0.log", False),
        ("logging.basicConfig(filename=out, format='%(message)s'); say = logging.error", "own.log", True),
        (
            "log = logging.getLogger('a'); log.addHandler(logging.FileHandler(out)); say = log.error",
            "own.log",
            True,
        ),
        ("logging.root.addHandler(logging.StreamHandler()); say = logging.error", "rank-0.log", True),
        (
            "kept.append(open(out, 'w', 1)); say = Tee(*kept).write; trial.params['name'] += '\\n'",
            "own.log",
            False,
        ),
    ],
)
def test_each_trial_writes_once_and_only_into_its_own_files(body, file, stays_warm):
    first, second = two_trials(body)
    assert [(one.dir / file).read_text() for one in (first, second)] == ["first\n", "second\n"]
    assert second.placed.is_warm == stays_warm


def test_a_handler_that_a_library_adds_at_its_import_stays():
    library = "import logging\nlog = logging.getLogger('lib')\nlog.setLevel('INFO')\n"
    write("library.py", f"{library}log.addHandler(logging.StreamHandler())")
    _, second = two_trials("import library; say = library.log.info")
    assert ((second.dir / "rank-0.log").read_text(), second.placed.is_warm) == ("second\n", True)
