"""Calls the same method on every node of a gang, in parallel."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .node import GangNode

T = TypeVar("T")


class NodeGroup:
    """The first is the coordinator's own. The others are Ray actors, whose calls may raise GangFailure."""

    def __init__(self, nodes: Sequence[GangNode]) -> None:
        self._nodes = nodes
        self.first = nodes[0]
        self.count = len(nodes)
        self.ranks = self.first.share.ranks * self.count

    def each(self, call: Callable[[GangNode], T]) -> list[T]:
        if self.count == 1:
            return [call(self.first)]
        with ThreadPoolExecutor(self.count) as pool:
            return list(pool.map(call, self._nodes))

    def of(self, rank: int) -> GangNode:
        return self._nodes[rank // self.first.share.ranks]
