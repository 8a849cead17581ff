"""What a command trial runs, as it is sent to the gangs."""

import contextlib
import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.template import ENV, Template, with_points
from ..own.search_spaces import ExpressionError
from .recognition import Launch, is_python

GIVEN = ("trial_dir", "trial_id", "ranks", "local_rank", "config", "checkpoint", "port")
"""The names that a template may use besides the parameters. A parameter named `port` goes first."""

LOCAL_RANK = "\0local_rank\0"
"""Stands in until the worker knows its own."""

UNKNOWN = "???"
"""A parameter's value that the user has yet to fill in."""


@dataclass(frozen=True)
class Job:
    """The commands of a trial as templates, and how their metrics are read and they are resumed."""

    launches: list[Launch]
    """In the order in which they run."""
    main: int
    """The place of `command` among them. Metrics are read from there on."""
    python: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    """The variables that have templates."""
    resume: list[str] = field(default_factory=list)
    config_name: str = ""
    config: Any = None
    """The text of a file, or a mapping to be written as JSON."""
    format: str | None = "auto"
    patterns: dict[str, str] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    total: str | None = None
    epochs: str | None = None
    variables: tuple[str, ...] = ()
    """The caller's variables that its templates name."""
    allows_hooks: bool = False
    allows_inexact: bool = False
    """Whether a hook resumes the script where it cannot show that the result is the same."""
    resume_pattern: str | None = None
    """Where the script's own checkpoints are, if that is known."""

    @property
    def is_hooked(self) -> bool:
        """Whether hooks report. A user who has named another source of metrics gets them from there alone."""
        return self.allows_hooks and self.format in (None, "auto", "huggingface") and not self.files

    @property
    def hook_saves(self) -> bool:
        return self.is_hooked and not self.resume

    def rendered_config(self, values: Mapping[str, Any]) -> str:
        if isinstance(self.config, str):
            return Template(self.config).text(values, self.config_name.endswith((".json", ".yaml", ".yml")))
        return with_points(json.dumps(_filled(self.config, values), indent=1, ensure_ascii=False))

    def total_and_epochs(self, params: Mapping[str, Any]) -> tuple[float | None, float | None]:
        """The trial's last step and last epoch, where the user gave them."""
        values = values_of(params, {})
        total, epochs = (
            float(Template(one).value(values)) if one else None for one in (self.total, self.epochs)
        )
        return total, epochs

    def interpreter(self, launch: Launch, values: Mapping[str, Any]) -> str:
        """The Python that a command runs on: by default the one that sweep itself runs on."""
        written = launch.python or self.python
        return os.path.expanduser(Template(written).text(values)) if written else sys.executable  # noqa: PTH111


def values_of(params: Mapping[str, Any], env: Mapping[str, str]) -> dict[str, Any]:
    """Parameters at every depth under their dotted names, and variables under `env.`."""
    return {f"{ENV}{name}": value for name, value in env.items()} | dict(_named(params, ""))


def _named(tree: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        yield f"{prefix}{name}", value
        if isinstance(value, dict):
            yield from _named(value, f"{prefix}{name}.")


def _filled(value: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(value, dict):
        return {name: _filled(item, values) for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, values) for item in value]
    return Template(value).value(values) if isinstance(value, str) else value


def filled_words(words: list[str], values: Mapping[str, Any]) -> list[str]:
    return [filled for word in words for filled in Template(word).words(values)]


def filled_where_known(words: list[str], values: Mapping[str, Any]) -> list[str]:
    """Fills in the templates, and leaves out any that cannot be filled in with these values."""
    filled = []
    for word in words:
        with contextlib.suppress(ExpressionError, KeyError):
            filled += Template(word).words(values) if "$" in word else [word]
    return filled


def program_of(words: list[str], python: str) -> tuple[list[str], list[str]]:
    """The words that start the program, and its arguments.

    >>> program_of(["train.py", "--lr", "1"], "py"), program_of(["python", "-m", "x", "-v"], "py")
    ((['py', 'train.py'], ['--lr', '1']), (['py', '-m', 'x'], ['-v']))
    """
    first, *rest = words
    if first.endswith(".py") or first == "-m":
        first, rest = python, words
    elif not is_python(first):
        return [first], rest
    start = next((place + 1 for place, word in enumerate(rest) if not word.startswith("-")), len(rest))
    return [first if "/" in first else python, *rest[:start]], rest[start:]


def search_path(python: str, path: str, program: str) -> str:
    """The `PATH` for a command whose first word is `program`, given the user's.

    An interpreter that the user named comes first, as if its virtual environment were active. The one that
    runs sweep only decides what `python` means, since msrun and many shell scripts run that.
    """
    if "/" not in python:
        return path
    own, folders = str(Path(python).absolute().parent), path.split(os.pathsep)
    if python != sys.executable:
        return os.pathsep.join([own, *folders])
    if "/" not in program and (found := shutil.which(program, path=path)) and _is_python_script(Path(found)):
        return os.pathsep.join([*folders, own])  # it may start the `torchrun` or `python` beside it
    has_python = (any(shutil.which(name, path=one) for name in ("python", "python3")) for one in folders)
    place = next((place for place, found_one in enumerate(has_python) if found_one), len(folders))
    return os.pathsep.join([*folders[:place], own, *folders[place:]])


def _is_python_script(program: Path) -> bool:
    with contextlib.suppress(OSError), program.open("rb") as file:
        start = file.read(300)
        return start.startswith(b"#!") and b"python" in start
    return False
