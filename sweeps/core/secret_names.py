"""Which variables, parameters and flags hold a password or a token."""

import functools
import re

SECRET_NAME = re.compile(
    r"(?i)token(?!i[sz]er|s)|secret|passw|credential|(?:^|[_-])(?:key|pass|pat|auth)(?:$|[_-])|apikey"
)
"""Enough for a variable. A setting needs more, since `pad_token` and `text_key` match."""

SHORTEST = 6

_PASSWORD = re.compile(r"passw(?:or)?d$|passphrase$")
_SURELY = re.compile(
    r"(?:(?:api|access|secret|private|license|wandb|hf)_?key|secret|credentials?|(?:hf|gh|github|gitlab)_pat"
    r"|(?:^|hf|hub|huggingface|access|auth|api|github|gh|wandb|bearer|session|refresh)_?token)$"
)
_RANDOM = re.compile(r"(?=[a-zA-Z]*\d)(?=\d*[a-zA-Z])[a-zA-Z\d]{12}")
_NO_VALUE = re.compile(r"(?i)(?:true|false|yes|no|on|off|none|null|\*\*\*|[-/~.$<].*|.*\$\{.*|)")
"""A switch, a flag, a path, a special token or a template."""


@functools.lru_cache(maxsize=4096)
def _plain(name: str) -> str | None:
    """None if it cannot be a secret's."""
    last = name.rpartition(".")[2].lstrip("-+").replace("-", "_").lower()
    return last if SECRET_NAME.search(last) or _PASSWORD.search(last) or _SURELY.search(last) else None


def is_secret(name: str, value: object) -> bool:
    """For a parameter, a flag or a key of a configuration. Under a doubtful name, it must look random.

    >>> is_secret("--wandb-api-key", "abcdef"), is_secret("password", 12), is_secret("key", "a1b2c3d4e5f6")
    (True, True, True)
    >>> is_secret("pad_token", "[PAD_1]"), is_secret("text_key", "sentence1"), is_secret("token", "${env.T}")
    (False, False, False)
    """
    if is_surely_secret(name, value):
        return True
    if not (_plain(name) and isinstance(value, str)) or _NO_VALUE.fullmatch(value):
        return False
    return bool(_RANDOM.search(value)) and value.count("/") < 2


def is_surely_secret(name: str, value: object) -> bool:
    """By its name. Only then may a change of it go unnoticed."""
    if (plain := _plain(name)) is None or not isinstance(value, str | int) or _NO_VALUE.fullmatch(str(value)):
        return False
    return bool(_PASSWORD.search(plain) or (_SURELY.search(plain) and len(str(value)) >= SHORTEST))
