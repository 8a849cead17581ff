"""The bash parser."""

import re
from collections.abc import Callable, Iterable, Iterator

import tree_sitter
import tree_sitter_bash

_BARE = re.compile(rb"\\.|\$\$|\$([A-Za-z_]\w*|\d)", re.DOTALL)
_LITERAL = ("raw_string", "ansi_c_string", "comment", "heredoc_body", "heredoc_start")

RunAll = Callable[[Iterable[tree_sitter.Node]], bool | None]
"""Runs statements. Returns whether the last succeeds, or None when that cannot be known."""


def parse(text: str) -> tree_sitter.Node:
    """The syntax tree of a script.

    The grammar misreads some words with several bare variables, such as `$a-$b-c`. So they get braces.
    """
    parser, data = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language())), text.encode()
    literal = bytearray(len(data))
    for node in (node for node in walk(parser.parse(data).root_node) if node.type in _LITERAL):
        literal[node.start_byte : node.end_byte] = b"\1" * (node.end_byte - node.start_byte)
    braced = _BARE.sub(
        lambda match: b"${%s}" % match[1] if match[1] and not literal[match.start()] else match[0], data
    )
    return parser.parse(braced).root_node


def source(node: tree_sitter.Node) -> str:
    return (node.text or b"").decode(errors="replace")


def walk(node: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    """The node and all below it, in the order of the text."""
    waiting = [node]
    while waiting:
        yield (current := waiting.pop())
        waiting += reversed(current.children)
