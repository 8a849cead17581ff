"""Keeps passwords and tokens out of everything that is stored or shown."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from .secret_names import SECRET_NAME, SHORTEST, is_secret

HIDDEN = "***"
HIDDEN_TOKEN = f"{HIDDEN}TOKEN"
"""For one that is known by its shape alone, so that nothing around it shows that a secret was there."""

_PASSWORD = re.compile(r"(://[^\s/:@]*):(?!\d+(?:[/?\s]|$))[^\s\"']*@")
_LONE_TOKEN = re.compile(r"(https?://)[^\s/:@]+@")
_QUERY = re.compile(
    r"(?i)([?&;][\w.-]*(?:token|secret|passw\w*|pwd|key|signature|sig|credential)=)[^&\s\"']+"
)
_KNOWN_SHAPE = re.compile(
    r"(?<![\w-])(?:hf_[a-zA-Z\d]{34}|gh[pous]_[a-zA-Z\d]{36}|github_pat_\w{60,}|sk-[\w-]{40,})(?![\w-])"
)
_VALUE = r"""(?P<quote>["']?)(?P<value>(?<=["'])[^"'\n]+|[^\s"',;&)}]+)"""
_IN_COMMAND = re.compile(
    rf"(?<![\w.-])(?=(?P<name>[\w.-]{{1,80}}(?==)|--[\w.-]{{1,80}}|wandb login)(?:=| +){_VALUE})"
)
"""`--name value` and `name=value`. It only looks ahead, since a value may itself be a name."""
_IN_CONFIGURATION = re.compile(rf"""(?<![\w.-])(?P<name>[\w.-]{{1,80}})["']?[ \t]*[:=][ \t]*{_VALUE}""")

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


def secrets_in(value: Any) -> set[str]:
    """What `redacted` finds under a secret's name."""
    found: set[str] = set()
    _hidden(value, "", found.add)
    return found


def secrets_in_configuration(text: str) -> set[str]:
    """For YAML, JSON, TOML and their like, which need not be valid while they hold templates."""
    return {one["value"] for one in _IN_CONFIGURATION.finditer(text) if is_secret(one["name"], one["value"])}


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
    if "://" in text:
        text = _LONE_TOKEN.sub(rf"\1{HIDDEN}@", _PASSWORD.sub(rf"\1:{HIDDEN}@", text))
        text = _QUERY.sub(rf"\1{HIDDEN}", text)
    parts, done = [], 0
    for match in _IN_COMMAND.finditer(text):
        if match.start() >= done and is_secret(
            _name_of_next(match["name"].split()) or match["name"], match["value"]
        ):
            found(match["value"])
            parts += [text[done : match.start("value")], HIDDEN]
            done = match.end("value")
    return _KNOWN_SHAPE.sub(HIDDEN_TOKEN, "".join([*parts, text[done:]]))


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
    """For a log or an error. It also hides these `secrets`, and the values of secret variables."""

    def __init__(self, env: Mapping[str, str] | None = None, secrets: Iterable[str] = ()) -> None:
        values = (
            value
            for variables in (os.environ, env or {})
            for name, value in variables.items()
            if SECRET_NAME.search(name) and not value.startswith("/")
        )
        long_enough = {one for one in (*values, *secrets) if len(one) >= SHORTEST}
        self._secrets = sorted(long_enough, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return redacted(text)
