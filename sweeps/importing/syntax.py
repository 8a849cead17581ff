"""The bash parser."""

from collections.abc import Iterator

import tree_sitter
import tree_sitter_bash


def parse(text: str) -> tree_sitter.Node:
    return (
        tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language())).parse(text.encode()).root_node
    )


def walk(node: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    waiting = [node]
    while waiting:
        yield (current := waiting.pop())
        waiting += reversed(current.children)
