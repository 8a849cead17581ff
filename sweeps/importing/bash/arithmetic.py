"""Bash's arithmetic, through our own expressions."""

import re

from ...own.search_spaces import Expression, ExpressionError
from ..shell import Piece, Shell, Word, plain, text_of

_VARIABLE = re.compile(r"\$\{(#?)(\w+)(?:\[([^\]]+)\])?\}|\$(\w+)|\b([A-Za-z_]\w*)(?:\[([^\]]+)\])?")
_ASSIGNMENT = re.compile(r"\s*([A-Za-z_]\w*)\s*([-+*/%]?)=(?!=)(.*)", re.DOTALL)
_INCREMENT = re.compile(r"\s*(?:(\+\+|--)\s*(\w+)|(\w+)\s*(\+\+|--))\s*")
_OPERATORS = {"/": "//", "&&": " and ", "||": " or "}


class _NotKnown(Exception):
    pass


def calculate(source: str, shell: Shell) -> Piece | None:
    """The value of an expression, whose assignments are carried out. None when it cannot be known."""
    result = None
    for part in source.replace('"', "").split(","):
        name = None
        if match := _INCREMENT.fullmatch(part):
            name = match[2] or match[3]
            part = f"{name} {(match[1] or match[4])[0]} 1"
        elif match := _ASSIGNMENT.fullmatch(part):
            name, part = match[1], f"{match[1]} {match[2]} ({match[3]})" if match[2] else match[3]
        try:
            result = _value(part, shell)
        except (_NotKnown, ExpressionError, OverflowError, TypeError):
            result = None
        if name:
            is_step = result and re.search(rf"\b{name}\b", part)
            value = result or shell.unknown(source)
            shell.set(name, plain(value.text or "") if is_step else (value,))
    return result


def is_true(source: str, shell: Shell) -> bool | None:
    """Decides `(( ... ))`. None when that cannot be known."""
    return None if (value := calculate(source, shell)) is None else value.text != "0"


def _value(source: str, shell: Shell) -> Piece:
    pieces: list[Piece] = []

    def look_up(match: re.Match[str]) -> str:
        name, index = match[2] or match[4] or match[5], match[3] or match[6]
        items = shell.scope.variables.get(name, {})
        if name.isdecimal():
            items = dict(zip("0", (shell.scope.arguments or [])[int(name) - 1 :], strict=False))
        if match[1]:
            word: Word | None = plain(str(len(items)))
        else:
            word = items.get(_value(index, shell).text or "" if index else "0")
        if word is None or not re.fullmatch(r"-?\d+", text := text_of(word) or ""):
            raise _NotKnown
        pieces.append(word[0] if len(word) == 1 else Piece(text))
        return "\0"

    form = _VARIABLE.sub(look_up, source.replace("$((", "(("))
    form = re.sub(r"/|&&|\|\||!(?!=)", lambda match: _OPERATORS.get(match[0], " not "), form)

    def spelt(terms: list[str]) -> str:
        enclosed = (term if re.fullmatch(r"\w+", term) else f"({term})" for term in terms)
        return " ".join(re.sub("\0", lambda _: next(enclosed), form).split())

    text = str(int(Expression(spelt([str(int(piece.text or "")) for piece in pieces])).value({})))
    if not any(piece.hole for piece in pieces) or re.search(r"[<>=]|\b(?:and|or|not)\b", form):
        return Piece(text)
    loops = frozenset(loop for piece in pieces for loop in piece.loops)
    return Piece(text, spelt([piece.hole or piece.text or "" for piece in pieces]), loops)
