"""What a plan says of a command that would run, but likely not as its author means."""

import re
from collections.abc import Iterator
from typing import Any

from search_spaces.dotted import flatten

from ..core.errors import Problem
from ..file.settings import Settings
from ..scripts.outputs import outputs_of


def shared_output_notes(settings: Settings, config: Any) -> Iterator[Problem]:
    """`config` is the text or the mapping that is filled in for each trial."""
    axes = [name for name, axis in settings.space.items() if not (isinstance(axis, list) and len(axis) < 2)]
    for key, words in (("command", settings.command or []), ("config", _assignments(config))):
        for output in outputs_of(words):
            if axes and not output.is_log and output.is_shared(axes):
                cause = f"trials would write over each other's files in {output.path} ({output.name})"
                yield Problem(cause, "Give `${trial_dir}` there.", (key,), kind="note")


def _assignments(config: Any) -> list[str]:
    if isinstance(config, dict):
        return [f"{name}={value}" for name, value in flatten(config).items()]
    found = re.findall(r"""([\w.-]+)["']? *[:=] *["']?((?:\$\{[^{}]*\}|[^\s"',{}#])+)""", config or "")
    return [f"{name}={value}" for name, value in found]
