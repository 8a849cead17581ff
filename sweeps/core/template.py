"""Text with `${...}` in it. A command is split into words first and filled in after, with no shell."""

import functools
import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..own.search_spaces import Expression, ExpressionError

_HOLE = re.compile(r"\$\$|\$\{([^{}]*)\}")
_NAME = re.compile(r"[\w./-]+")
_TEXT_OR_BARE_EXPONENT = re.compile(r'"(?:\\.|[^"\\])*"|(?<![\d.])(\d+)e')
ENV = "env."


@dataclass(frozen=True)
class _Hole:
    source: str
    switch: str | None
    """The text that stands there when the value is true, in `${name:+text}`."""

    @functools.cached_property
    def _expression(self) -> Expression:
        return Expression(self.source)

    def names(self, known: Mapping[str, Any]) -> set[str]:
        if self.source in known or (
            _NAME.fullmatch(self.source) and not re.search(r"/|^\d|-\d", self.source)
        ):
            return {self.source}
        return self._expression.names

    def value(self, values: Mapping[str, Any]) -> Any:
        if self.source in values or self.source.startswith(ENV):
            value = values.get(self.source, "")
        else:
            value = self._expression.value(values)
            value = int(value) if isinstance(value, float) and value.is_integer() else value
        return value if self.switch is None else self.switch if value else None


class Template:
    """A text with holes such as `${lr}`, to be filled in with a trial's values.

    >>> Template("--lr=${lr}").words({"lr": 1e-5}), Template("${fp16:+--fp16}").words({"fp16": False})
    (['--lr=1e-5'], [])
    >>> Template("${256 / batch}").words({"batch": 32}), Template("${betas}").words({"betas": [0.9, 0.95]})
    (['8'], ['0.9', '0.95'])
    """

    def __init__(self, text: str) -> None:
        self._parts: list[str | _Hole] = []
        start = 0
        for match in _HOLE.finditer(text):
            source, is_switch, switch = (match[1] or "").partition(":+")
            hole = "$" if match[1] is None else _Hole(source.strip(), switch if is_switch else None)
            self._parts += filter(None, (text[start : match.start()], hole))
            start = match.end()
        self._parts += filter(None, [text[start:]])
        if "${" in _HOLE.sub("", text):
            raise ExpressionError(f"a `${{` in `{text[:60]}` is not closed", "For a plain `$`, write `$$`.")

    def names(self, known: Mapping[str, Any]) -> set[str]:
        """The names that its holes use.

        One that is `known` may have any characters. Raises ExpressionError.
        """
        return {name for part in self._parts if isinstance(part, _Hole) for name in part.names(known)}

    def text(self, values: Mapping[str, Any], in_data_file: bool = False) -> str:
        spell = _as_data if in_data_file else as_argument
        return "".join(part if isinstance(part, str) else spell(part.value(values)) for part in self._parts)

    def value(self, values: Mapping[str, Any]) -> Any:
        """The filled-in text, or the value itself if the template is one hole."""
        if len(self._parts) == 1 and isinstance(self._parts[0], _Hole):
            return self._parts[0].value(values)
        return self.text(values)

    def words(self, values: Mapping[str, Any]) -> list[str]:
        """The filled-in words. A template that is one hole gives none for null, and several for a list."""
        value = self.value(values)
        return [] if value is None else list(map(as_argument, value if isinstance(value, list) else [value]))


def as_argument(value: Any) -> str:
    if isinstance(value, float):
        return re.sub(r"e\+?(-?)0*", r"e\1", repr(value))
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def with_points(json_text: str) -> str:
    """The same JSON, in a form that PyYAML reads alike: it takes a number for one only if it has a point.

    >>> with_points('{"1e-05": [1e-05, 2.5e-05]}')
    '{"1e-05": [1.0e-05, 2.5e-05]}'
    """
    return _TEXT_OR_BARE_EXPONENT.sub(lambda match: f"{match[1]}.0e" if match[1] else match[0], json_text)


def _as_data(value: Any) -> str:
    """Safe inside double quotes in JSON and YAML."""
    text = with_points(json.dumps(value, ensure_ascii=False))
    return text[1:-1] if isinstance(value, str) else text


def split_words(line: str) -> list[str]:
    """Splits a line as a shell would, but never inside a `${...}`. Raises ValueError for an open quote.

    >>> split_words("train.py --name 'a b' --steps ${1000 // batch}")
    ['train.py', '--name', 'a b', '--steps', '${1000 // batch}']
    """
    holes = [match[0] for match in _HOLE.finditer(line)]
    bare = re.sub(r"\\\s*\n|\\ +(?=-)|\\\s*$", " ", _HOLE.sub("\0", line))
    return [re.sub("\0", lambda _: holes.pop(0), word) for word in shlex.split(bare)]


def join_words(words: list[str]) -> str:
    """The reverse of `split_words`."""
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    holes, bare = [match[0] for match in _HOLE.finditer(word)], _HOLE.sub("\0", word)
    is_plain = re.fullmatch(r"[\w\0@%+=:,./-]+", bare)
    return word if is_plain else re.sub("\0", lambda _: holes.pop(0), shlex.quote(bare))
