"""Keeps passwords and tokens out of everything that is stored or shown."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeVar

HIDDEN = "***"

SECRET_NAME = re.compile(
    r"(?i)token(?!i[sz]er|s)|secret|passw|credential|(?:^|[_-])(?:key|pass|pat|auth)(?:$|[_-])|apikey"
)

_PASSWORD = re.compile(r"(://[^\s/:@]*):(?!\d+(?:[/?\s]|$))[^\s\"']*@")
_LONE_TOKEN = re.compile(r"(https?://)[^\s/:@]+@")
_QUERY = re.compile(
    r"(?i)([?&;][\w.-]*(?:token|secret|passw\w*|pwd|key|signature|sig|credential)=)[^&\s\"']+"
)
_SHORTEST = 6

T = TypeVar("T")


def redacted(value: T) -> T:
    """A JSON value with the credentials in its URLs hidden.

    >>> redacted({"study": "postgresql://ann:p@ss/1@db:5432/x", "data": ["https://a.example/x?token=abc&n=1"]})
    {'study': 'postgresql://ann:***@db:5432/x', 'data': ['https://a.example/x?token=***&n=1']}
    """
    result: Any = value
    if isinstance(value, dict):
        result = {name: redacted(item) for name, item in value.items()}
    elif isinstance(value, list):
        result = [redacted(item) for item in value]
    elif isinstance(value, str) and "://" in value:
        result = _LONE_TOKEN.sub(rf"\1{HIDDEN}@", _PASSWORD.sub(rf"\1:{HIDDEN}@", value))
        result = _QUERY.sub(rf"\1{HIDDEN}", result)
    same: T = result
    return same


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
    """Also hides the values of variables whose names say that they are secret, wherever a text has them."""

    def __init__(self, env: Mapping[str, str] | None = None) -> None:
        values = {
            value
            for variables in (os.environ, env or {})
            for name, value in variables.items()
            if SECRET_NAME.search(name) and len(value) >= _SHORTEST and not value.startswith("/")
        }
        self._secrets = sorted(values, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return redacted(text)
