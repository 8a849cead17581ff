"""The coordinator's connections to the warm rank processes of a gang."""

import contextlib
import multiprocessing.connection
import secrets
import select
import socket
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

from ..core.messages import Ended
from .node import NodeGroup
from .processes import ending
from .rank_messages import GangFailure

POLL_SECONDS = 0.2
_DEATH_SECONDS = 2


class RankConnections:
    def __init__(self, nodes: NodeGroup) -> None:
        self._nodes = nodes
        self._connections: dict[int, Connection[Any, Any]] = {}
        self.pids: list[int] = []
        self.port = 0

    def start(self, watch: Callable[[], None]) -> None:
        """On one node they connect through a Unix socket. Either way they must know this gang's key."""
        nodes, key, master = self._nodes, secrets.token_bytes(32), self._nodes.first.share.address
        self.port = nodes.first.claim_port()
        is_local = nodes.count == 1
        with socket.socket(socket.AF_UNIX if is_local else socket.AF_INET) as server:
            name = f"\0sweep-{secrets.token_hex(8)}"
            server.bind(name if is_local else (master, 0))
            server.listen(nodes.ranks)
            address = name if is_local else server.getsockname()
            started = nodes.each(lambda node: node.start_ranks(master, self.port, address, key))
            self.pids = [pid for pids in started for pid in pids]
            while len(self._connections) < nodes.ranks:
                if select.select([server], [], [], POLL_SECONDS)[0]:
                    self._admit(Connection(server.accept()[0].detach()), key)
                else:
                    self._raise_if_dead()
                    watch()

    def _admit(self, connection: "Connection[Any, Any]", key: bytes) -> None:
        try:
            multiprocessing.connection.deliver_challenge(connection, key)
            multiprocessing.connection.answer_challenge(connection, key)
            self._connections[connection.recv()] = connection
        except (multiprocessing.AuthenticationError, OSError, EOFError):
            connection.close()

    def _statuses(self) -> list[int | None]:
        return [status for own in self._nodes.each(lambda node: node.statuses()) for status in own]

    @property
    def are_alive(self) -> bool:
        return all(status is None for status in self._statuses())

    def send(self, by_node: Sequence[object]) -> None:
        for rank, connection in self._connections.items():
            with contextlib.suppress(OSError):  # the next `gather` says which rank died, and how
                connection.send(by_node[rank * len(by_node) // self._nodes.ranks])

    def gather(self, watch: Callable[[], None]) -> list[Any]:
        """One message from every rank. `watch` is called while waiting, and may raise to end the wait.

        Raises GangFailure at the first rank that fails, before its peers notice and fail in turn.
        """
        messages: dict[int, Any] = {}
        while len(messages) < len(self._connections):
            waiting = {end: rank for rank, end in self._connections.items() if rank not in messages}
            ready = multiprocessing.connection.wait(waiting, POLL_SECONDS)
            for connection, rank in sorted(waiting.items(), key=lambda item: item[1]):
                if connection in ready:
                    try:
                        messages[rank] = connection.recv()
                    except (EOFError, OSError):
                        raise self._death(rank) from None
            for rank, sent in messages.items():
                if isinstance(sent, Ended) and sent.error:
                    self._raise_if_a_peer_died(rank)
                    cause = f"rank {rank} raised {sent.error}"
                    raise GangFailure(cause, rank, sent.is_retryable, sent.fault, sent.error)
            if not ready:
                self._raise_if_dead()
                watch()
        return [messages[rank] for rank in sorted(messages)]

    def _raise_if_a_peer_died(self, failed: int) -> None:
        """Then the error is only that of a broken connection."""
        time.sleep(POLL_SECONDS)
        for rank, connection in sorted(self._connections.items()):
            try:
                while rank != failed and connection.poll():
                    connection.recv()
            except (EOFError, OSError):
                raise self._death(rank) from None
        self._raise_if_dead()

    def _raise_if_dead(self) -> None:
        for rank, status in enumerate(self._statuses()):
            if status is not None:
                raise GangFailure(f"rank {rank} {ending(status)}", rank)

    def _death(self, rank: int) -> GangFailure:
        deadline = time.monotonic() + _DEATH_SECONDS
        while (status := self._statuses()[rank]) is None and time.monotonic() < deadline:
            time.sleep(0.02)
        how = "closed its connection to the gang" if status is None else ending(status)
        return GangFailure(f"rank {rank} {how}", rank)

    def close(self) -> None:
        for connection in self._connections.values():
            connection.close()
