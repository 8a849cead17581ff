"""What a command trial runs, as it is sent to the gangs."""

import contextlib
import itertools
import json
import os
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..core.scoring.lessons import Lesson
from ..core.template import ENV, Template, with_points
from ..own.search_spaces import ExpressionError, at_every_depth, flatten
from .arguments import OVERRIDE, already_passed, for_hydra, passes_all, spelt
from .base_config import BaseConfig
from .logs.clues import Clues, schedule_in
from .recognition import Launch, is_python

GIVEN = ("trial_dir", "trial_id", "ranks", "local_rank", "config", "checkpoint", "port")
"""The names that a template may use besides the parameters. A parameter named `port` goes first."""

LOCAL_RANK = "\0local_rank\0"
"""Stands in until the worker knows its own."""

UNKNOWN = "???"
"""A parameter's value that the user has yet to fill in."""

_OUR_PATH = re.compile(r"\$\{(?:trial_dir|checkpoint|config)\}")


@dataclass(frozen=True)
class OwnOutputs:
    """The templates that take the place of outputs which trials would share."""

    words: dict[tuple[int, int], str] = field(default_factory=dict)
    """By the number of the command, or -1 for `resume`, and the word's place in it."""
    settings: dict[str, str] = field(default_factory=dict)
    """By the name of a parameter, or of a key in the base configuration."""
    moves_hydra: bool = False
    """Whether Hydra's own folder is set too. By default that is named after the second of the start."""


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
    base_config: BaseConfig | None = None
    not_in_base: frozenset[str] = frozenset()
    """The parameters that the base configuration lacks, and that reach the script in another way."""
    own_outputs: OwnOutputs = field(default_factory=OwnOutputs)
    is_hydra_app: bool = False

    @property
    def is_hooked(self) -> bool:
        """Whether hooks report. A user who has named another source of metrics gets them from there alone."""
        return self.allows_hooks and self.format in (None, "auto", "huggingface") and not self.files

    @property
    def hook_saves(self) -> bool:
        return self.is_hooked and not self.resume

    @property
    def has_config(self) -> bool:
        return self.config is not None or self.base_config is not None

    def settings(self, params: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters by their dotted names, with outputs in the trial's own folder."""
        own = self.own_outputs.settings
        return flatten(params) | {name: Template(text).text(values) for name, text in own.items()}

    def words(
        self, number: int, params: Mapping[str, Any], values: Mapping[str, Any], resumes: bool = False
    ) -> list[str]:
        """One of the commands, filled in. `values` are those of its templates."""
        written, moved = self.launches[number].words, self.own_outputs.words
        templates = [moved.get((number, place), word) for place, word in enumerate(written)]
        if number == self.main and self.own_outputs.moves_hydra:  # Hydra takes its overrides in one stretch
            ends = (
                n + 1 for n, word in enumerate(written) if OVERRIDE.match(word) or passes_all(word, params)
            )
            templates.insert(max(ends, default=len(written)), "hydra.run.dir=${trial_dir}")
        templates += [moved.get((-1, place), word) for place, word in enumerate(self.resume)] * resumes
        words: list[str] = []
        for template in templates:
            if style := passes_all(template, params):
                own = {name: one for name, one in self.settings(params, values).items() if name in values}
                words += spelt(style, own, already_passed(written, values))
            else:
                words += self._filled_word(template, values)
        return words

    def _filled_word(self, template: str, values: Mapping[str, Any]) -> list[str]:
        """In `name=value`, null is spelt out, and for Hydra the paths that sweep gives are quoted."""
        if "$" in template and (override := OVERRIDE.fullmatch(template)):
            value = Template(override[2]).value(values)
            if (value is None and ":+" not in template) or (
                self.is_hydra_app and _OUR_PATH.match(override[2])
            ):
                return [override[1] + for_hydra(value)]
        return Template(template).words(values)

    def rendered_config(self, params: Mapping[str, Any], values: Mapping[str, Any]) -> str:
        """The text of the trial's `${config}`."""
        if self.base_config:
            settings = self.settings(params, values)
            return self.base_config.with_settings(
                {name: one for name, one in settings.items() if name not in self.not_in_base}
            )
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

    def clues(self, params: Mapping[str, Any], words: list[str], lessons: tuple[Lesson, ...]) -> Clues:
        """What helps to read the log of the command with these words."""
        flags = itertools.pairwise(part for word in words for part in word.split("=", 1))
        in_file = (self.base_config.values | flatten(params)).items() if self.base_config else ()
        return Clues(self.total_and_epochs(params)[1], *schedule_in([*in_file, *flags]), lessons)

    def interpreter(self, launch: Launch, values: Mapping[str, Any]) -> str:
        """The Python that a command runs on: by default the one that sweep itself runs on."""
        written = launch.python or self.python
        return os.path.expanduser(Template(written).text(values)) if written else sys.executable  # noqa: PTH111


def values_of(params: Mapping[str, Any], env: Mapping[str, str]) -> dict[str, Any]:
    """Parameters at every depth under their dotted names, and variables under `env.`."""
    return {f"{ENV}{name}": value for name, value in env.items()} | at_every_depth(params)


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
