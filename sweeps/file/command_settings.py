"""The keys of a sweep file that run a script of the user's own."""

import re
from typing import Annotated, Any, Literal

import pydantic

from ..core.template import as_argument, split_words
from ..core.validation import Section, short_or_section

_LAUNCHERS = Literal["none", "torchrun", "deepspeed", "paddle", "msrun", "accelerate"]


def _words(value: Any) -> list[str]:
    if isinstance(value, list) and all(isinstance(word, str | int | float) for word in value):
        return list(map(as_argument, value))
    if not isinstance(value, str):
        raise ValueError("it should be a command line, or a list of its words")
    try:
        return split_words(value)
    except ValueError:
        raise ValueError("it has a quote that is not closed") from None


def _pattern(value: str) -> str:
    try:
        if not re.compile(value).groups:
            raise ValueError(r"it needs a group around the number, as in loss=(\S+)")
    except re.error as error:
        raise ValueError(f"it is no regular expression: {error}") from None
    return value


def _glob(value: str) -> str:
    inner = value.removeprefix("${trial_dir}/")
    if not inner or inner.startswith("/") or ".." in inner.split("/"):
        raise ValueError("it should lie inside ${trial_dir}, or trials would read each other's files")
    return inner


Words = Annotated[
    list[str], pydantic.BeforeValidator(_words), pydantic.WithJsonSchema({"type": ["string", "array"]})
]
Glob = Annotated[str, pydantic.AfterValidator(_glob)]
Amount = Annotated[
    str, pydantic.BeforeValidator(as_argument), pydantic.WithJsonSchema({"type": ["string", "number"]})
]


class LauncherSettings(Section):
    name: _LAUNCHERS
    """What starts the ranks."""
    options: Words = []
    """Further flags for it. Those that choose ports, devices, nodes or log folders are left out."""


class Resume(Section):
    args: Words
    """Added to the command when it goes on from a checkpoint, which is `${checkpoint}`."""
    checkpoint: Glob | None = None
    """Where its checkpoints are. The newest counts. By default `**/checkpoint-*`, if `args` names one."""


class Metrics(Section):
    format: str | None = None
    """`auto`, or the name of a format. By default `auto`, unless there are `patterns`."""
    patterns: dict[str, Annotated[str, pydantic.AfterValidator(_pattern)]] = {}
    """By metric, a regular expression whose first group is its value. `step` and `total` give progress."""
    files: Annotated[list[Glob], pydantic.BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = []
    """Further logs, as patterns inside `${trial_dir}`."""
    total: Amount | None = None
    """The last step, where the log does not say."""
    epochs: Amount | None = None
    """The number of epochs, where the log does not say."""


class CommandSettings(Section):
    command: Words | None = None
    """In place of `trainable`: a script and its arguments, with `${name}` for a parameter."""
    launcher: Annotated[LauncherSettings | str, short_or_section(_LAUNCHERS, LauncherSettings)] = "none"
    """`torchrun`, `accelerate`, `deepspeed`, `paddle` or `msrun`. With `none`, it is one process."""
    python: str | None = None
    """The interpreter for the launcher and the script. By default the one that runs sweep."""
    workdir: str | None = None
    """Where commands run. By default this file's folder."""
    config: Any = None
    """A file with `${name}` in it, or a mapping. It is filled in for each trial, and is `${config}`."""
    base_config: str | None = None
    """Your own YAML, JSON or TOML file. `${config}` is a copy with the dotted parameters set."""
    resume: Annotated[Resume | list[str], short_or_section(Words, Resume)] | None = None
    """The arguments that make the script go on from its own checkpoint."""
    hooks: Literal["auto", "none"] = "auto"
    """`auto` gets exact metrics from a known framework, and can resume it. `none` leaves the script alone."""
    metrics: Metrics = Metrics()
    """How metrics are read from what the script prints."""
    before: list[Words] = []
    """Commands that each trial runs before `command`."""
    after: list[Words] = []
    """Commands that each trial runs after it. Their metrics count too."""
    setup: list[Words] = []
    """Commands that run once, before any trial."""
