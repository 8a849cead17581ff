"""Decides `[ ... ]` and `[[ ... ]]`, where the script alone is enough for that."""

import fnmatch
import operator
import re
from collections.abc import Callable

from tree_sitter import Node

from .expansion import Expander, source
from .shell import text_of

_NUMERIC: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
_COMPOUND = ("test_command", "binary_expression", "unary_expression", "parenthesized_expression")


def holds(test: Node, expander: Expander) -> bool | None:
    """None when it depends on a file, or on a value that is not known."""
    terms = _terms(test, expander)[1:-1]
    return _decide(terms, is_glob=source(test).startswith("[["))


def _terms(node: Node, expander: Expander) -> list[str | None]:
    if node.type in _COMPOUND:
        return [term for child in node.children for term in _terms(child, expander)]
    return [text_of(expander.word(node)) if node.is_named else source(node)]


def _decide(terms: list[str | None], is_glob: bool) -> bool | None:
    if "(" in terms:
        return None
    for joints, decisive in ((("||", "-o"), True), (("&&", "-a"), False)):
        if place := next((place for place, term in enumerate(terms) if term in joints), 0):
            sides = (_decide(terms[:place], is_glob), _decide(terms[place + 1 :], is_glob))
            return decisive if decisive in sides else None if None in sides else not decisive
    match terms:
        case ["!", *rest] if rest:
            inner = _decide(rest, is_glob)
            return None if inner is None else not inner
        case [str(text)] | ["-n", str(text)]:
            return bool(text)
        case ["-z", str(text)]:
            return not text
        case [str(left), "=" | "==" | "!=" as sign, str(right)]:
            return (fnmatch.fnmatchcase(left, right) if is_glob else left == right) == (sign != "!=")
        case [str(left), "=~", str(right)] if re.fullmatch(r"[\w^$|-]+", right):
            return bool(re.search(right, left))
        case [str(left), str(sign), str(right)] if sign in _NUMERIC and re.fullmatch(
            r"-?\d+ -?\d+", f"{left} {right}"
        ):
            return _NUMERIC[sign](int(left), int(right))
    return None
