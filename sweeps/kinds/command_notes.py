"""What a plan says of a command that would run, but likely not as its author means."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..core.errors import Problem
from ..file.settings import Settings
from ..own.search_spaces import flatten
from ..scripts.outputs import outputs_of


def shared_output_notes(settings: Settings, config: Any) -> Iterator[Problem]:
    """`config` is the text or the mapping that is filled in for each trial."""
    axes = [name for name, axis in settings.space.items() if not (isinstance(axis, list) and len(axis) < 2)]
    for key, words in (("command", settings.command or []), ("config", assignments_of(config))):
        for output in outputs_of(words):
            if axes and not output.is_log and output.is_shared(axes):
                cause = f"trials would write over each other's files in {output.path} ({output.name})"
                yield Problem(cause, "Give `${trial_dir}` there.", (key,), kind="note")


def assignments_of(config: Any) -> list[str]:
    """A configuration's settings as `name=value`."""
    if isinstance(config, dict):
        return [f"{name}={value}" for name, value in flatten(config).items()]
    found = re.findall(r"""([\w.-]+)["']? *[:=] *["']?((?:\$\{[^{}]*\}|[^\s"',{}#])+)""", config or "")
    return [f"{name}={value}" for name, value in found]


def settings_words(text: str) -> list[str]:
    """The values of a settings file that may be paths: those with a key as `name=value`, and listed files.

    >>> settings_words("dev: dev.csv  # not old.csv\\ntrain: [a.csv, b.csv]")
    ['dev=dev.csv', 'train=[a.csv', 'a.csv', 'b.csv']
    """
    text = re.sub(r"(?m)(?:^|\s)#.*", "", text)
    words = assignments_of(text)
    assigned = {word.partition("=")[2] for word in words}
    listed = (one for one in re.findall(r"""[^\s"',\[\]:=]+""", text) if re.search(r"\.[A-Za-z]\w*$|/", one))
    return [*words, *(one for one in listed if one not in assigned and not one.startswith("//"))]


def null_value_notes(words: Sequence[str], values: Mapping[str, Any]) -> Iterator[Problem]:
    for before, word in itertools.pairwise(words):
        match = re.fullmatch(r"([-+\w.]+=)?\$\{([\w.]+)\}", word)
        flag = match and (match[1] or (before if re.fullmatch(r"--?[A-Za-z][\w.-]*", before) else None))
        if match and flag and values.get(match[2], "") is None:
            name, own = match[2], flag.rstrip("=")
            cause = f"where `{name}` is null, `{flag}` is passed with no value"
            fix = f"To leave it out there, write `${{{name}:+{own}}} ${{{name}}}`."
            yield Problem(cause, fix if own.startswith("-") else "", ("command",), kind="notice")
