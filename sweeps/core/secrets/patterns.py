"""Finds secrets in text by the name before them, or by their shape.

Each pattern starts with a literal and looks a bounded way ahead, so the time is linear in any text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .names import is_secret, is_secret_in_text, is_surely_secret


class Found(NamedTuple):
    """The place of a secret in a text."""

    start: int
    end: int
    is_named: bool = False
    """It stands under a name that leaves no doubt."""
    is_bare: bool = False
    """Only its shape gives it away."""


_COLOURS = r"(?:\x1b\[[\d;]{0,20}m){0,4}+"
_GAP = rf"{_COLOURS}[ \t]{{0,80}}+{_COLOURS}"
_AFTER_NAME = (
    rf"""[\w.-]{{0,60}}+(?P<closing>(?:\\?["']\]?)?){_COLOURS}(?P<sign>"""
    rf":\n +(?:desc: null\n +)?value: "  # W&B's config.yaml
    rf"|: [>|]-?\n +"  # a block of YAML
    rf"|{_GAP}(?:=>|=(?!=)|:(?!:|//)|[|│]|\.{{3,80}}+){_GAP}"
    rf"""|,\s{{0,40}}(?=\\?["'])|>|[ \t]{{1,80}}+)"""
)
_NAMES = {
    word: re.compile(word + condition + _AFTER_NAME)
    for word, condition in {
        "token": "(?!i[sz]er|s)",
        "secret": "",
        "credential": "",
        "pass": "(?:w|phrase|(?![a-z]))",
        "key": "(?![a-z])",
        "pat": "(?![a-z])",
        "auth": "(?![a-z])",
    }.items()
}
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyz0123456789_.-"
_OPENING = re.compile(r"""(?:[bur]?(\\?["']))?""")
_QUOTED = {
    '"': re.compile(r'(?:[^"\\\n]|\\.)++'),
    "'": re.compile(r"(?:[^'\\\n]|\\.|''(?=\w))++"),
    '\\"': re.compile(r'[^"\\\n]++'),
    "\\'": re.compile(r"[^'\\\n]++"),
}
_IN_COMMAND = re.compile(r"""(?:[^\s"',;&)}\x1b\\]|\\(?![n"']))++""")
_IN_LINE = re.compile(r"""(?:[^\s"',<\x1b\\]|\\(?![n"']))++""")
_MORE_WORDS = re.compile(r"(?: [^\s:=|,#]{1,40}){1,12}(?=\r?\n|\Z)")
_MIXED = re.compile(r"(?=.*\d)(?=.*[a-zA-Z])")
_JUDGED = 200
"""So many characters of a value decide whether it is a secret."""

_CREDENTIALS = {
    "wandb login": r"""wandb login +(?:--relogin +)?["']?(?P<value>\w[\w-]{5,})""",
    "authorization": r"""authorization\\?["']?\]? ?[:=,] ?b?\\?["']?(?:bearer|basic|token) +"""
    r"(?P<value>\w[\w.~+/=-]{5,})",
    "bearer ": r"bearer (?P<value>(?=[a-z_.-]{0,60}\d)\w[\w.~+/=-]{15,})",
}
_IN_URL = [
    re.compile(pattern)
    for pattern in (
        r"""://[^\s/:@]*+:(?!\d++(?:[/?\s]|$))(?P<value>(?:(?!://)[^\s"'])*)@""",
        r"://(?:(?<=http://)|(?<=https://))(?P<value>[^\s/:@]++)@",
        r"[?&;](?i:[\w.-]{0,60}(?:token|secret|passw\w{0,20}|pwd|key|signature|sig|credential))="
        r"""(?P<value>[^&\s"']++)""",
    )
]
_SHAPES = {
    start: re.compile(rf"{start}(?<![\w-]{start}){rest}(?![\w-])")
    for start, rest in {
        "hf_": r"[a-zA-Z\d]{34}",
        "gh": r"[pous]_[a-zA-Z\d]{36}",
        "github_pat_": r"\w{60,}+",
        "glpat-": r"[\w-]{20,}+",
        "sk-": r"[\w-]{40,}+",
        "xox": r"[abps]-\d[\w-]{20,}+",
        "AIza": r"[\w-]{35}",
        "wandb_v1_": r"\w{40,}+",
        "PRIVATE KEY-----": r"(?:\s|\\n){1,20}+(?P<value>(?:[a-zA-Z\d+/=]|(?:\s|\\n){1,20}+(?=\S{16}))++)",
    }.items()
}


def found_by_name(text: str, is_code: bool = False) -> Iterator[Found]:
    """The values of `--name value`, `name=value`, `name: value`, a dict, a table and their like.

    >>> [(one.start, one.end) for one in found_by_name("{'api_key': 'abcdef', 'pad_token': '[PAD]'}")]
    [(13, 19)]
    """
    lower = text.replace("\u0130", "i").lower()  # that letter alone would become two
    for word, pattern in _NAMES.items():
        match = pattern.search(lower) if word in lower else None
        while match:
            found = _value_after(match, text, is_code)
            if found:
                yield found
            match = pattern.search(lower, found.end if found else match.end())
    for word, credentials in _CREDENTIALS.items():
        if word in lower:
            yield from (Found(*one.span("value"), is_named=True) for one in re.finditer(credentials, lower))


def _value_after(match: re.Match[str], text: str, is_code: bool) -> Found | None:
    """`match` goes from a telling part of a name to where its value would begin."""
    lead = match.string[max(0, match.start() - 80) : match.start("closing")]
    before = lead.rstrip(_NAME_CHARACTERS)
    name, sign = lead[len(before) :], match["sign"].strip()
    if before.endswith(("\x1b[", ";", "\\")):  # the end of a colour or of `\n` is no part of it
        name = re.sub(r"^\d*m(?=.)|^n(?=token|secret|--)", "", name)
    if name in ("key", "token") and before.endswith(("api ", "access ", "secret ", "auth ", "hf ", "hub ")):
        name = f"api_{name}"
    is_flag = name.startswith("--")
    is_pair = {
        "": is_flag or _is_a_row(before, name, text[match.end() : match.end() + _JUDGED]),
        ",": bool(match["closing"])
        and (is_flag or ("_" in name.rpartition(".")[2] and before[-2:-1] == "(")),
        ">": before.endswith("<"),
    }.get(sign, True)
    if not is_pair:
        return None
    opening = _OPENING.match(text, match.end())
    assert opening
    start, quote = opening.end(), opening[1]
    is_assigned = not match["closing"] and (is_flag or match["sign"] == "=")
    pattern = _QUOTED[quote] if quote else _IN_COMMAND if is_assigned else _IN_LINE
    head = pattern.match(text, start, start + _JUDGED)
    if not head or (is_code and not quote):
        return None
    value = head[0] if quote else head[0].rstrip(";)}]")
    is_number = not value.strip("0123456789.e+-")
    if is_flag or (is_assigned and not is_code and (not is_number or "passw" in name)):
        is_hidden = is_secret(name, value) or is_secret_in_text(name, value)
    else:
        is_hidden = is_secret_in_text(name, value) and bool(quote or _is_a_value(value, before, match))
    if not is_hidden:
        return None
    whole = pattern.match(text, start)
    assert whole
    end = whole.end() if quote or is_assigned else start + len(whole[0].rstrip(";)}]"))
    if not (quote or is_assigned) and "pass" in name and (more := _MORE_WORDS.match(text, end)):
        end = more.end()
    return Found(start, end, is_named=is_surely_secret(name, value))


def _is_a_row(before: str, name: str, after: str) -> bool:
    """A line of two columns, as in `.netrc`. A vocabulary has a word or a number in the second."""
    is_first = not before.rpartition("\n")[2].strip()
    words = after.partition("\n")[0].split()
    return (
        is_first and ("_" in name or name == "password") and len(words) == 1 and bool(_MIXED.match(words[0]))
    )


def _is_a_value(value: str, before: str, match: re.Match[str]) -> bool:
    """Without quotes, it may as well be a vocabulary's number, a nested mapping or the rest of a sentence."""
    if value[0] in "{[(|>&!" or (match["closing"] and value.isdigit()):
        return False
    is_in_sentence = before[-1:] == " " and before[-2:-1].isalpha() and not before.endswith("api ")
    name = match.string[max(0, match.start() - 1) : match.start("closing")]
    return not (is_in_sentence and value.rstrip(".!").isalpha() and "_" not in name)


def found_by_shape(text: str) -> Iterator[Found]:
    """The credentials in URLs, private keys, and the tokens of well-known services."""
    for pattern in _IN_URL if "://" in text else ():
        yield from (Found(*one.span("value")) for one in pattern.finditer(text))
    for start, pattern in _SHAPES.items():
        if start in text:
            yield from (Found(*one.span(one.lastgroup or 0), is_bare=True) for one in pattern.finditer(text))
