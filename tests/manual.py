"""Follows a page of the manual as a reader would."""

import itertools
import re
from pathlib import Path

from tests.support import ROOT

_BLOCK = re.compile(r"```(\w*)\n(.*?)```", re.DOTALL)
_TIME = re.compile(r"\b(\d+ min )?[\d.]+ m?s\b")
_SCORE = re.compile(r"(?<![=\d])\d+\.\d{4,}(e-\d+)?")
_ROUGH = {"tutorial", "hooks", "tasks", "metrics", "backends", "trainables", "shell-loops"}
"""They train real models, whose last digits depend on the processor."""


def blocks(page, language):
    return [text for kind, text in _BLOCK.findall((ROOT / page).read_text()) if kind == language]


def follow(page, run):
    """Saves each block that starts with a file's name, and runs each command whose output is shown.

    Each line that is shown must be among those that are printed, apart from times.
    """
    found, ran = _BLOCK.findall((ROOT / page).read_text()), 0

    def plain(text):
        text = _SCORE.sub("SCORE", text) if Path(page).stem in _ROUGH else text
        return " ".join(_TIME.sub("", text).split())

    for (language, text), (following, shown) in itertools.pairwise(found):
        if named := re.match(r"# (\S+\.(py|yaml))\n", text):
            Path(named[1]).write_text(text)
        elif (language, following) == ("sh", "text"):
            printed, ran = run("sh", "-ec", f"exec 2>&1\n{text}"), ran + 1
            assert [line for line in shown.splitlines() if plain(line) not in plain(printed)] == [], printed
    assert ran
