"""The nodes of a gang, addressed together."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .host import Host

T = TypeVar("T")


class Hosts:
    """The first is the leader's own. The others are stand-ins, whose calls may raise GangFailure."""

    def __init__(self, hosts: Sequence[Host]) -> None:
        self._hosts = hosts
        self.first = hosts[0]
        self.count = len(hosts)
        self.ranks = self.first.place.ranks * self.count

    def each(self, call: Callable[[Host], T]) -> list[T]:
        if self.count == 1:
            return [call(self.first)]
        with ThreadPoolExecutor(self.count) as pool:
            return list(pool.map(call, self._hosts))

    def of(self, rank: int) -> Host:
        return self._hosts[rank // self.first.place.ranks]
