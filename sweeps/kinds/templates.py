"""Checks that a command's templates name known parameters, and that each axis reaches its script."""

import itertools
import re
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from typing import Any

from ..core.errors import Key, Problem, nearest, suggest
from ..core.template import ENV, Template
from ..file.settings import Settings
from ..own.search_spaces import ExpressionError, flatten, parents_of
from ..scripts.arguments import passes_all
from ..scripts.base_config import BaseConfig
from ..scripts.job import (
    GIVEN,
    Job,
    values_of,
)
from ..scripts.recognition import Launch
from .watched import texts


class Templates:
    """The templates of a command's job, each with its key in the sweep file."""

    def __init__(self, settings: Settings, job: Job, launches: Mapping[Key, Launch], is_drawn: bool) -> None:
        """With `is_drawn`, the space is a function, so any name may be an axis."""
        self._settings, self._job, self._launches, self._is_drawn = settings, job, launches, is_drawn

    def __iter__(self) -> Iterator[tuple[Key, str]]:
        job = self._job
        for key, launch in self._launches.items():
            yield from (
                (key, word) for word in (*launch.options, *launch.words) if not self._passes_all(word)
            )
        yield from ((("env", name), text) for name, text in job.env.items())
        yield from ((("resume",), word) for word in job.resume)
        yield from ((("metrics",), text) for text in (*job.files, job.total, job.epochs) if text)
        yield ("python",), job.python or ""
        yield ("config",), job.config if isinstance(job.config, str) else " ".join(texts(job.config))

    def _passes_all(self, word: str) -> bool:
        return bool(passes_all(word, {*self._settings.params, *self._settings.space}))

    @property
    def pass_all(self) -> bool:
        """Whether a command has `${args}` or `${overrides}`."""
        return any(self._passes_all(word) for launch in self._launches.values() for word in launch.words)

    def problems(self) -> tuple[list[Problem], set[str]]:
        """What is wrong with the templates whatever the trial, and the names that they pass to the script."""
        settings, used, problems = self._settings, set[str](), list[Problem]()
        known = values_of(settings.params, {}) | dict.fromkeys([*settings.space, *GIVEN])
        for key, text in self:
            try:
                names = Template(text).names(known)
            except ExpressionError as error:
                problems.append(Problem(str(error), error.fix, key))
                continue
            used |= names
            for name in sorted(names - known.keys()):
                if name in ("args", "overrides"):
                    cause = f"`${{{name}}}` gives several words, so it cannot stand inside `{text}`"
                    problems.append(Problem(cause, "Make it a word of its own in a command.", key))
                elif not (self._is_drawn or name.startswith(ENV) or is_among(name, settings.space)):
                    fix = f"{suggest(name, known)} A variable is `${{env.NAME}}`, and a plain `$` is `$$`."
                    problems.append(Problem(f"`${{{name}}}` is neither an axis nor a parameter", fix, key))
        for key, launch in self._launches.items():
            if places := [place for place, word in enumerate(launch.words) if self._passes_all(word)]:
                used |= {*settings.params, *settings.space} - {"config"}
                problems += _overruled_axes(launch.words[places[0] :], settings, key)
        has_config = "config" in used and "config" not in settings.params
        for axis in () if settings.base_config and has_config else settings.space:
            is_used = is_among(axis, used) or any(one.startswith(f"{axis}.") for one in used)
            if not (is_used or axis.startswith("parallel.") or any(axis in rule for rule in settings.where)):
                cause = (
                    f"nothing passes the axis `{axis}` to the program, so its trials would all be the same"
                )
                fix = f"Use `${{{axis}}}` in the command, or `${{args}}` to pass all parameters."
                problems.append(Problem(cause, fix, ("space", axis)))
        if self._job.has_config != has_config:
            name = "base_config" if settings.base_config else "config"
            cause = f"`{name}` and `${{config}}` go together, and one of them is missing"
            fix = "Give the file under `base_config` or `config`, and `${config}` in the command."
            problems.append(Problem(cause, fix, (name,)))
        return problems, used

    def lacking_in(self, base: BaseConfig, used: set[str]) -> tuple[frozenset[str], list[Problem]]:
        """Of the parameters that it lacks: those `used` elsewhere, and a note for each that is added."""
        settings = self._settings
        names = [
            *flatten(settings.params),
            *(one for one in settings.space if not one.startswith("parallel.")),
        ]
        lacking = [name for name in names if name not in base.values]
        elsewhere = frozenset(name for name in lacking if is_among(name, used))
        return elsewhere, [
            Problem(
                f"{settings.base_config} has no `{name}`, so it is added",
                f"Did you mean `{close}`?" if (close := _nearest_key(name, base.values)) else "",
                ("space", name) if name in settings.space else ("params", *name.split(".")),
                kind="note",
            )
            for name in dict.fromkeys(lacking)
            if name not in elsewhere
        ]


def is_among(name: str, names: Container[str]) -> bool:
    """Whether the dotted name is one of these, or lies below one."""
    return any(one in names for one in (name, *parents_of(name)))


def _nearest_key(name: str, keys: Collection[str]) -> str | None:
    """One that ends alike goes first, since the start of a dotted name is easily left out."""
    return next((key for key in keys if key.endswith(f".{name}")), None) or nearest(name, keys)


def _overruled_axes(words: Sequence[str], settings: Settings, key: Key) -> Iterator[Problem]:
    """`words` begin with `${args}` or `${overrides}`. Of two values for one name, a script takes the last."""
    for word, following in itertools.pairwise([*words, ""]):
        name, has_value, value = word.removeprefix("--").partition("=")
        is_setting = has_value or word.startswith("--")
        if is_setting and name in settings.space and "${" not in (value if has_value else following):
            yield Problem(f"`{word}` would overrule the axis `{name}` in `{words[0]}`", "Remove it.", key)


def null_value_notes(words: Sequence[str], values: Mapping[str, Any]) -> Iterator[Problem]:
    """A notice for each flag that is left without a value."""
    for before, word in itertools.pairwise(words):
        match = re.fullmatch(r"(-[-\w.]+=)?\$\{([\w.]+)\}", word)
        flag = match and (match[1] or (before if re.fullmatch(r"--?[A-Za-z][\w.-]*", before) else None))
        if match and flag and values.get(match[2], "") is None:
            name, own = match[2], flag.rstrip("=")
            cause = f"where `{name}` is null, `{flag}` is passed with no value"
            fix = f"To leave it out there, write `${{{name}:+{own}}} ${{{name}}}`."
            yield Problem(cause, fix, ("command",), kind="notice")
