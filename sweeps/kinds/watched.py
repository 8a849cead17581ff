"""Hashes of what decides a score besides the code: variables and settings files. No value is stored."""

import contextlib
import glob
import hashlib
import itertools
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ..core.secrets.names import SECRET_NAME, is_surely_secret
from ..core.secrets.redaction import redacted
from ..file.settings import Settings
from ..own.search_spaces import flatten, stable_hash
from .fingerprints import digest, read_quietly

MAX_SETTINGS_BYTES = 2**20

SETTINGS_FILE = re.compile(r"(?i).\.(?:ya?ml|json[5c]?|jsonnet|toml|ini|cfg|conf|gin|args)$")
_SWITCH = re.compile(r"(?i)[-\d.e]{0,5}|true|false|yes|no|on|off")
"""What a variable such as MAX_TOKEN_COUNT or USE_AUTH holds, which is no secret."""


def slow_hash(name: str, text: str) -> str:
    """For text that might be secret after all: guesses are slow to check against it."""
    return hashlib.pbkdf2_hmac("sha256", os.fsencode(text), os.fsencode(name), 50_000).hex()[:12]


def of_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Hashes of variables. Secrets are left out, also inside URLs, since renewing one changes no score."""
    return {
        f"env.{name}": slow_hash(name, redacted(value))
        for name, value in env.items()
        if not SECRET_NAME.search(name) or _SWITCH.fullmatch(value)
    }


def of_settings(settings: Settings) -> dict[str, str]:
    """Hashes of the keys that decide a score and are no part of a trial's id. Hide their secrets first."""
    keys: dict[str, Any] = {"setup": settings.setup} if settings.setup else {}
    if settings.command is not None:
        keys |= {f"metrics.{name}": value for name, value in settings.metrics if value}
        keys["workdir"] = os.path.normpath(settings.workdir or ".")
    return {f"`{name}`": stable_hash(value) for name, value in keys.items()}


def texts(value: Any) -> Iterator[str]:
    """All the strings in a JSON value."""
    if isinstance(value, str):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from texts(item)


def assignments_of(config: Any) -> list[str]:
    """A configuration's settings as `name=value`."""
    if isinstance(config, dict):
        return [f"{name}={value}" for name, value in flatten(config).items()]
    found = re.findall(r"""([\w.-]+)["']? *[:=] *["']?((?:\$\{[^{}]*\}|[^\s"',{}#])+)""", config or "")
    return [f"{name}={value}" for name, value in found]


def settings_words(text: str) -> list[str]:
    """The values of a settings file that may be paths: those with a key as `name=value`, and listed files.

    >>> settings_words("dev: dev.csv  # not old.csv\\ntrain: [a.csv, b.csv]")
    ['dev=dev.csv', 'train=[a.csv', 'a.csv', 'b.csv']
    """
    text = re.sub(r"(?m)(?:^|\s)#.*", "", text)
    words = assignments_of(text)
    assigned = {word.partition("=")[2] for word in words}
    listed = (one for one in re.findall(r"""[^\s"',\[\]:=]+""", text) if re.search(r"\.[A-Za-z]\w*$|/", one))
    return [*words, *(one for one in listed if one not in assigned and not one.startswith("//"))]


def names_anything(start: Path, written: str) -> bool:
    """For a path or a glob."""
    if not written or "\0" in written:
        return False
    own = os.path.expanduser(written)  # noqa: PTH111 - never raises
    return os.path.lexists(start / own) or any(glob.iglob(own, root_dir=start, recursive=True))  # noqa: PTH207


def settings_hash(path: Path) -> str | None:
    """None for a file that cannot be read, or is too large to be settings."""
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            return None
        text = re.sub(r"\r\n?", "\n", read_quietly(path).decode("utf-8-sig", "surrogateescape"))
    except OSError:
        return None
    return text_hash(text, path.suffix)


def text_hash(text: str, suffix: str) -> str:
    """That of a settings file's text."""
    with contextlib.suppress(ValueError, YAMLError, RecursionError):  # then any edit counts
        text = _without_formatting(text, suffix.lower())
    return digest(text.encode(errors="surrogateescape"))


def _without_formatting(text: str, suffix: str) -> str:
    """As with code, comments and layout do not count. Nor do secrets."""
    if suffix in (".yaml", ".yml"):  # as events, so that no tag is run and no alias expanded
        meanings = [_meaning(event) for event in YAML(typ="safe", pure=True).parse(text)]
        return repr(
            [one for key, one in itertools.pairwise(meanings) if not is_surely_secret(key[1], one[1])]
        )
    if suffix in (".json", ".toml"):
        tree = (json if suffix == ".json" else tomllib).loads(text)
        return json.dumps(_without_secrets(tree), sort_keys=True, default=str)
    return text


def _meaning(event: Any) -> list[Any]:
    """Quotes count only where they may make text of a number or a switch."""
    value = getattr(event, "value", "")
    is_quoted = bool(getattr(event, "style", None)) and bool(re.fullmatch(r"[-+.\d].*|\w{0,5}|~", value))
    return [
        type(event).__name__,
        redacted(value),
        is_quoted,
        getattr(event, "anchor", None),
        getattr(event, "tag", None),
    ]


def _without_secrets(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {
            key: _without_secrets(value) for key, value in tree.items() if not is_surely_secret(key, value)
        }
    return redacted(tree)
