"""The command that W&B's agent would run for a sweep file, with its values spelt as the agent spells them."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..core.template import as_argument
from ..own.search_spaces import MAX_LENGTH

DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]

_PREFIXES = {"args": "--", "args_no_hyphens": "", "args_append_hydra": "+", "args_override_hydra": "++"}


class BadCommand(ValueError):
    pass


@dataclass(frozen=True)
class Parameter:
    name: str
    """In our file, where it must be able to stand in an expression."""
    values: list[Any]
    """Empty for a range of numbers."""


Parameters = Mapping[str, "Parameter | Parameters"]
"""By W&B's names."""


def command_of(written: list[Any], program: str | None, parameters: Parameters) -> list[str]:
    """Raises BadCommand."""
    words = [word for chunk in written for word in _expanded(str(chunk), program, parameters)]
    return words[1:] if words[:1] == ["/usr/bin/env"] else words


def _expanded(chunk: str, program: str | None, parameters: Parameters) -> Iterator[str]:
    macro = match[1] if (match := re.fullmatch(r"\$\{(\w+)\}", chunk)) else None
    if macro is None:
        yield re.sub(r"\$\$\{envvar:(\w+)\}", r"${env.\1}", _literal(chunk))
    elif macro == "interpreter":
        yield "python"
    elif macro == "program":
        if not program:
            raise BadCommand("`program` is missing")
        yield _literal(program)
    elif macro == "args_json":
        yield _spelt(parameters, json.dumps)
    elif macro in (*_PREFIXES, "args_no_equals", "args_no_boolean_flags"):
        for name, one in parameters.items():
            yield from _flag(macro, _literal(name), one)
    elif macro != "env":
        raise BadCommand(f"`{chunk}` cannot be imported")


def _flag(macro: str, name: str, one: Parameter | Parameters) -> list[str]:
    if macro == "args_no_boolean_flags" and isinstance(one, Parameter):
        kinds = {isinstance(value, bool) for value in one.values}
        if kinds == {True}:
            return [f"${{{one.name}:+--{name}}}"]
        if True in kinds:
            raise BadCommand(f"`{name}` is a switch for some values only")
    value = _spelt(one, str if isinstance(one, Parameter) else repr)
    return (
        [f"--{name}", value] if macro == "args_no_equals" else [f"{_PREFIXES.get(macro, '--')}{name}={value}"]
    )


def _spelt(one: Parameter | Parameters, spell: Callable[[Any], str]) -> str:
    """A template that gives what `spell` would.

    >>> _spelt(Parameter("bias", [True, 0.5]), str)
    "${'True' if bias == true else bias}"
    """
    if not isinstance(one, Parameter):
        items = (f"{_literal(spell(name))}: {_spelt(item, spell)}" for name, item in one.items())
        return f"{{{', '.join(items)}}}"
    own = [
        value
        for value in one.values
        if isinstance(value, list) or not (isinstance(value, float) or spell(value) == as_argument(value))
    ]
    if len(one.values) == 1 and isinstance(one.values[0], dict):  # no expression has braces
        return _literal(spell(one.values[0]))
    name = one.name
    cases = "".join(f"{spell(v)!r} if {name} == {json.dumps(v, ensure_ascii=False)} else " for v in own)
    if len(cases + name) > MAX_LENGTH or re.search(r"[{}]|:\+", cases):
        raise BadCommand(f"the values of `{name}` cannot be passed as W&B would pass them")
    return f"${{{cases}{name}}}"


def _literal(text: str) -> str:
    return text.replace("$", "$$")
