"""`${args}` and `${overrides}`: all of a trial's parameters, spelt as argparse and as Hydra read them."""

import json
import re
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from ..core.template import Template, as_argument

_ALL = re.compile(r"\$\{ *(args|overrides) *\}")
_WHOLE_VALUE = re.compile(r"([-+~\w./@]+=)?\$\{[^{}]*\}")
_LABEL = re.compile(
    r"(?i)(?:(?:run|exp|experiment|job|wandb)\w*?(?:name|id)|tags?|note|comment|dir|group|out|output)=?$"
)
OVERRIDE = re.compile(r"(?s)([+~]{0,2}(?=[\w./@]*[a-z])\w[\w./@-]*=)(.*)")
"""A word such as `optim.lr=0.1`, which no flag's dashes begin. One in capitals is a variable."""
_PLAIN_TEXT = re.compile(r"(?!(?i:null|true|false|inf|nan)$)[A-Za-z_/][\w./@+-]*", re.ASCII)


def passes_all(word: str, params: Container[str]) -> str | None:
    """`args` or `overrides`, if the word is that hole and no parameter has its name."""
    return match[1] if (match := _ALL.fullmatch(word)) and match[1] not in params else None


def already_passed(words: Sequence[str], values: Mapping[str, Any]) -> set[str]:
    """The parameters that these templates pass by themselves.

    One that is only part of a path, a label or a sum has not reached the script as itself.

    >>> sorted(already_passed(["-r", "${a}", "${b:+-x}", "o/${c}", "${9 // d}"], dict.fromkeys("abcd", 1)))
    ['a', 'b']
    """
    passed = set[str]()
    for before, word in zip(["", *words], words, strict=False):
        if match := _WHOLE_VALUE.fullmatch(word):
            source = word[len(match[1] or "") + 2 : -1].partition(":+")[0].strip()
            names, flag = Template(word).names(values), match[1] or before * before.startswith("-")
            if not _LABEL.search(flag) or _LABEL.search(source):
                passed |= {name for name in names if name == source or isinstance(values.get(name), bool)}
    return passed


def spelt(style: str, settings: Mapping[str, Any], left_out: Collection[str]) -> Iterator[str]:
    """The words of `${args}` or `${overrides}`, for settings under their dotted names.

    >>> settings = {"lr": -1e-5, "amp": True, "clip": None, "sizes": [1, 2], "tag": "a b"}
    >>> list(spelt("args", settings, ()))
    ['--lr', '-0.00001', '--amp', 'true', '--sizes', '1', '2', '--tag', 'a b']
    >>> list(spelt("overrides", settings, ["lr"]))
    ['amp=true', 'clip=null', 'sizes=[1,2]', "tag='a b'"]
    """
    for name, value in settings.items():
        if any(f"{name}.".startswith(f"{one}.") for one in left_out if one not in settings or one == name):
            continue
        if style == "overrides":
            yield f"{name}={for_hydra(value)}"
        elif isinstance(value, str) and value.startswith("-"):
            yield f"--{name}={value}"
        elif value is not None:
            yield from (f"--{name}", *map(_for_argparse, value if isinstance(value, list) else [value]))


def _for_argparse(value: Any) -> str:
    """argparse takes a negative number with an exponent for a flag."""
    return format(Decimal(repr(value)), "f") if isinstance(value, float) and value < 0 else as_argument(value)


def for_hydra(value: Any) -> str:
    """A value in the grammar of Hydra's overrides, where a backslash is special only before a quote."""
    if isinstance(value, list):
        return f"[{','.join(map(for_hydra, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{name}:{for_hydra(item)}' for name, item in value.items())}}}"
    if not isinstance(value, str):
        return as_argument(value) or json.dumps(value)
    if _PLAIN_TEXT.fullmatch(value) or re.fullmatch(r"\$\{\w+\}[\w./-]*", value):
        return value
    escaped = re.sub(r"(\\*)('|\Z)", lambda end: 2 * end[1] + "\\'" * bool(end[2]), value)
    return f"'{escaped}'"
