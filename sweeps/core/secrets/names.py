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
_RANDOM = re.compile(r"(?<![a-zA-Z\d])(?=[a-zA-Z]*+\d)(?=\d*+[a-zA-Z])[a-zA-Z\d]{12}")
_NO_VALUE = re.compile(r"(?i)(?:true|false|yes|no|on|off|none|null|\*\*\*|[-/~.$<].*|.*\$\{.*|)")
"""A switch, a flag, a path, a special token or a template."""
_LAST_WORD = re.compile(r"(?:token|key|pass|pat|auth|credentials?)(?:_?\d+)?$")
_ORDINARY_TOKEN = re.compile(
    r"(?:^|_)(?:pad|eos|bos|unk|sep|cls|mask|eod|eot|stop|start|end|image|video|audio|special|next|per)_token"
)
_ORDINARY_KEY = re.compile(
    r"(?:^|_)(?:text|label|metric|input|output|target|source|prompt|answer|response|image|score|sort)_key$"
)
_ALSO_WORDS = ("token", "secret", "credential", "credentials")
_WORD = re.compile(r"\W{0,2}[a-zA-Z]{1,20}\W{0,2}|[\[#].*|.*[^!-~].*")
"""Or a vocabulary's entry, or a sentence."""
_NUMBER = re.compile(r"[-+]?\d{1,15}(?:\.\d*)?(?:e[-+]?\d{1,3})?%?")
_IDENTIFIER = re.compile(r"[a-zA-Z_./-]{1,40}\d{0,3}")
_LONG = re.compile(r"[\w+=-]{20,}")


@functools.lru_cache(maxsize=4096)
def _plain(name: str) -> str | None:
    """None if it cannot be a secret's."""
    last = name.rpartition(".")[2].lstrip("-+").replace("-", "_").lower()
    return last if SECRET_NAME.search(last) or _PASSWORD.search(last) or _SURELY.search(last) else None


def is_secret(name: str, value: object) -> bool:
    """Whether a parameter, a flag or a key holds a secret. Under a doubtful name, it must look random.

    >>> is_secret("--wandb-api-key", "abcdef"), is_secret("password", 12), is_secret("key", "a1b2c3d4e5f6")
    (True, True, True)
    >>> is_secret("pad_token", "[PAD_1]"), is_secret("text_key", "sentence1"), is_secret("token", "${env.T}")
    (False, False, False)
    """
    if is_surely_secret(name, value):
        return True
    if not ((plain := _plain(name)) and isinstance(value, str)) or _NO_VALUE.fullmatch(value):
        return False
    if _LAST_WORD.search(plain) and _LONG.fullmatch(value) and sum(map(str.isdigit, value)) >= 8:
        return True
    return bool(_RANDOM.search(value)) and value.count("/") < 2


def is_surely_secret(name: str, value: object) -> bool:
    """Whether its name alone shows a value to be secret. Only then may a change of it go unnoticed."""
    if (plain := _plain(name)) is None or not isinstance(value, str | int) or _NO_VALUE.fullmatch(str(value)):
        return False
    return bool(_PASSWORD.search(plain) or (_SURELY.search(plain) and len(str(value)) >= SHORTEST))


def is_secret_in_text(name: str, value: str) -> bool:
    """Whether a pair in a log or a file holds a secret.

    There `token` may as well name a word, and a number is a metric.

    >>> is_secret_in_text("api_key", "abcdef"), is_secret_in_text("slack_token", "made-up-0123456789-ab")
    (True, True)
    >>> is_secret_in_text("token", "playing"), is_secret_in_text("loss_per_token", "1.234567890123e-05")
    (False, False)
    """
    if (plain := _plain(name)) is None or _ORDINARY_TOKEN.search(plain):
        return False
    if _NUMBER.fullmatch(value):
        return bool(_PASSWORD.search(plain)) and value.isdigit() and len(value) >= 4
    if plain in _ALSO_WORDS and _WORD.fullmatch(value):
        return False
    return is_secret(name, value)


def is_secret_variable(name: str, value: str) -> bool:
    """Whether an environment variable holds a secret.

    A name is enough, unless it and its value are those of a plain setting.

    >>> is_secret_variable("MY_TOKEN", "hunter22"), is_secret_variable("TEXT_KEY", "sentence1")
    (True, False)
    """
    if len(value) < SHORTEST or not SECRET_NAME.search(name):
        return False
    plain = name.lower()
    if value.startswith("/"):  # a path, but for one in 64 of the keys that are written in base64
        return "secret" in plain and bool(re.fullmatch(r"[\w/+]{40}", value) and _RANDOM.search(value))
    if is_surely_secret(name, value) or "passw" in plain:
        return True
    if _ORDINARY_TOKEN.search(plain) or _NUMBER.fullmatch(value):
        return False
    is_a_setting = _ORDINARY_KEY.search(plain) or not (_LAST_WORD.search(plain) or "secret" in plain)
    return not (is_a_setting and _IDENTIFIER.fullmatch(value))
