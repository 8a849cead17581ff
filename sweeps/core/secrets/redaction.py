"""Hides passwords and tokens in JSON values and in text."""

import base64
import contextlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus

from .fingerprints import Fingerprint, find_values
from .names import SHORTEST, is_secret, is_secret_variable
from .patterns import Found, found_by_name, found_by_shape

HIDDEN = "***"
HIDDEN_TOKEN = f"{HIDDEN}TOKEN"
"""For one that is known by its shape alone, so that nothing around it shows that a secret was there."""

_IN_CONFIGURATION = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,80})["']?[ \t]*[:=][ \t]*["']?"""
    r"""(?P<value>(?<=["'])[^"'\n]+|[^\s"',;&)}]+)"""
)
_VARIABLE = re.compile(r"\$\{env\.(\w+)\}")
_WORD_OR_NUMBER = re.compile(r"[^\W\d_]{1,15}|\d{1,15}")
_WORTH_LEARNING = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])[\w+/=.-]{12,512}")
_MOST_LEARNT = 32
_LONGEST_LINE, _CARRIED, _LONGEST_NAME = 2**22, 2**13, 256

T = TypeVar("T")


def redacted(value: T) -> T:
    """A JSON value with its secrets hidden: those in URLs, and those under a key or flag that says so.

    >>> redacted({"study": "postgresql://ann:p@ss/1@db:5432/x", "data": ["https://a.example/x?token=abc&n=1"]})
    {'study': 'postgresql://ann:***@db:5432/x', 'data': ['https://a.example/x?token=***&n=1']}
    >>> redacted({"hf_token": "abcdef", "command": ["a.py", "--api-key", "123456", "password=abc", "--lr=1"]})
    {'hf_token': '***', 'command': ['a.py', '--api-key', '***', 'password=***', '--lr=1']}
    """
    hidden: T = _hidden(value, "", lambda _: None)
    return hidden


def secrets_in(value: Any, env: Mapping[str, str] | None = None) -> set[str]:
    """What `redacted` finds in a JSON value, once each `${env.NAME}` in it is filled in."""
    found: set[str] = set()
    filled = _filled(json.dumps(value, default=str), env or {}, lambda text: json.dumps(text)[1:-1])
    _hidden(json.loads(filled), "", found.add)
    return found


def secrets_in_configuration(text: str) -> set[str]:
    """The secrets in the text of YAML, JSON, TOML and their like, which may hold templates."""
    pairs = _IN_CONFIGURATION.finditer(_filled(text, {}, str))
    return {one["value"] for one in pairs if is_secret(one["name"], one["value"])}


def _filled(text: str, env: Mapping[str, str], escape: Callable[[str], str]) -> str:
    return _VARIABLE.sub(lambda one: escape(env.get(one[1]) or os.environ.get(one[1], one[0])), text)


def _hidden(value: Any, name: str, found: Callable[[str], None]) -> Any:
    if isinstance(value, dict):
        return {
            key: _hidden(item, name if key == "choice" else str(key), found) for key, item in value.items()
        }
    if isinstance(value, list):
        flags = (_name_of_next(value[max(0, place - 2) : place]) for place in range(len(value)))
        return [_hidden(item, flag or name, found) for flag, item in zip(flags, value, strict=True)]
    if name and is_secret(name, value):
        found(str(value))
        return HIDDEN
    return _hidden_in_text(value, found) if isinstance(value, str) else value


def _name_of_next(words: list[Any]) -> str:
    if words == ["wandb", "login"]:
        return "api_key"
    is_flag = words and isinstance(words[-1], str) and words[-1].startswith("-") and "=" not in words[-1]
    return words[-1] if is_flag else ""


def _hidden_in_text(text: str, found: Callable[[str], None]) -> str:
    places = [*found_by_name(text), *found_by_shape(text)]
    for place in places:
        if place.is_named or is_distinct(text[place.start : place.end]):
            found(text[place.start : place.end])
    return without(text, places)


def merged(places: Iterable[Found]) -> list[Found]:
    """The places in order, with those that overlap made one."""
    result: list[Found] = []
    for place in sorted(places, key=lambda one: (one.start, -one.end, one.is_bare)):
        if result and place.start < result[-1].end:
            result[-1] = result[-1]._replace(end=max(result[-1].end, place.end))
        else:
            result.append(place)
    return result


def without(text: str, places: Iterable[Found], mask: Callable[[Found], str] | None = None) -> str:
    """The text with `***`, or with what `mask` gives, in each of these places."""
    parts, done = [], 0
    for place in merged(places):
        parts += [
            text[done : place.start],
            mask(place) if mask else HIDDEN_TOKEN if place.is_bare else HIDDEN,
        ]
        done = place.end
    return "".join([*parts, text[done:]])


def is_distinct(value: str) -> bool:
    """Whether it can only be the secret, wherever it stands. A word or a number may be there by chance."""
    return not _WORD_OR_NUMBER.fullmatch(value)


def anonymous(url: str) -> str:
    """A URL that still works where the credentials come from the environment.

    >>> anonymous("s3://id:secret@bucket/x"), anonymous("postgresql://ann:secret@db/x")
    ('s3://bucket/x', 'postgresql://ann@db/x')
    """
    hidden = redacted(url)
    if hidden.startswith(("http", "s3")):
        return re.sub(r"://[^/]*\*\*\*@", "://", hidden)
    return hidden.replace(f":{HIDDEN}@", "@")


class Redactor:
    """Hides secrets in a log, an error or a file: by their names, by their shapes and by their values.

    It knows the values of these `secrets` and of secret variables. It learns those that it meets under a
    secret's name, and those that match one of the `fingerprints`. `values` are those of another Redactor.
    """

    def __init__(
        self,
        env: Mapping[str, str] | None = None,
        secrets: Iterable[str] = (),
        fingerprints: Iterable[Fingerprint] = (),
        values: Iterable[str] = (),
    ) -> None:
        given = {*secrets, *_secrets_of(os.environ), *_secrets_of(env or {})}
        spelled = (one for secret in given for one in _spellings(secret) if len(one) >= SHORTEST)
        self.values = frozenset((*spelled, *values))
        """Each secret, in each of its spellings."""
        self._learnt = 0
        self._unknown: set[Fingerprint] = set()
        self.expect(fingerprints)

    def expect(self, fingerprints: Iterable[Fingerprint]) -> None:
        """Has texts searched, from now on, for those of these secrets whose values are not known."""
        known = list(map(encoded, self.values))
        self._unknown = self._unknown | {one for one in fingerprints if not any(map(one.matches, known))}

    def __call__(self, text: str) -> str:
        return without(text, self.find(text))

    def find(self, text: str, is_code: bool = False) -> list[Found]:
        """Where the text has secrets. In code, what follows a name without quotes is no value."""
        if self._unknown:
            self.recognise(encoded(text))
        return self.find_recognised(text, is_code)

    def find_recognised(self, text: str, is_code: bool = False) -> list[Found]:
        """As `find`, for a part of what `recognise` has seen."""
        named = list(found_by_name(text, is_code))
        for place in named:
            if place.is_named:
                self.learn(text[place.start : place.end])
        return [*named, *found_by_shape(text), *self.find_values(text, with_words=not is_code)]

    def find_values(self, text: str, with_words: bool = False) -> Iterator[Found]:
        """Where the known values are. Those that are not distinct count only `with_words`, and whole."""
        for value in (one for one in self.values if one in text):
            literal = pattern = re.escape(value)
            if not is_distinct(value):
                if not with_words:
                    continue
                kind = r"\d" if value.isdigit() else "[a-zA-Z]"
                in_number = rf"(?<!\d\.{literal})(?!\.\d)" if value.isdigit() else ""
                pattern = rf"{literal}(?:(?<!{kind}{literal})|(?<=[\d\[]m{literal})|(?<=\\n{literal}))"
                pattern += f"(?!{kind}){in_number}"
            yield from (Found(*match.span()) for match in re.finditer(pattern, text))

    def learn(self, value: str) -> None:
        """Takes a value that stood under a secret's name for a secret, unless it may be an ordinary word."""
        if self._learnt < _MOST_LEARNT and value not in self.values and _WORTH_LEARNING.fullmatch(value):
            self.values |= {value}
            self._learnt += 1

    def recognise(self, data: bytes) -> None:
        """Learns the values in `data` that match a fingerprint."""
        if self._unknown:
            found = find_values(data, self._unknown)
            self.values |= set(map(decoded, found.values()))
            self._unknown = self._unknown - found.keys()

    def stream(self, blocks: Iterable[bytes], is_code: bool = False) -> Iterator[tuple[str, list[Found]]]:
        """The text in parts that divide no secret, each with its places. A line waits for its end."""
        rest = b""
        for block in blocks:
            rest += block
            if cut := max(rest.rfind(b"\n"), rest.rfind(b"\r")) + 1:
                text, rest = decoded(rest[:cut]), rest[cut:]
                yield text, self.find(text, is_code)
            elif len(rest) > _LONGEST_LINE:
                places = merged(self.find(text := decoded(rest), is_code))
                cut = len(text) - _CARRIED
                for place in reversed(places):
                    if place.start - _LONGEST_NAME < cut < place.end and place.start > len(text) // 2:
                        cut = place.start - _LONGEST_NAME
                rest = encoded(text[cut:])
                yield text[:cut], [place for place in places if place.start < cut]
        if rest:
            yield (text := decoded(rest)), self.find(text, is_code)


def decoded(data: bytes) -> str:
    """The bytes as UTF-8 text, such that `encoded` gives any bytes back."""
    return data.decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # half of a pair, which no bytes were decoded to
        return text.encode(errors="backslashreplace")


def _secrets_of(variables: Mapping[str, str]) -> Iterator[str]:
    for name, value in variables.items():
        if is_secret_variable(name, value):
            yield value
        if "://" in value:
            yield from filter(is_distinct, (value[one.start : one.end] for one in found_by_shape(value)))


def _spellings(secret: str) -> set[str]:
    """The ways in which a program may write it: escaped, in a URL, in base64, or line by line."""
    if len(secret) < SHORTEST:
        return set()
    found = {secret.strip(), json.dumps(secret)[1:-1], repr(secret)[1:-1], secret.replace("'", "''")}
    with contextlib.suppress(UnicodeEncodeError):
        found |= {quote(secret, safe=""), quote_plus(secret)}
        found.add(base64.b64encode(secret.encode()).decode().rstrip("="))
    return found | {line.strip() for line in secret.splitlines() if len(line.strip()) >= 32}
