"""A gang's part on one node: its processes and its files. The leader may be on another node."""

import contextlib
import json
import os
import shutil
import signal
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ..core.messages import Assignment, GangConfig, Start
from ..core.own_packages import own_program
from ..core.variables import VISIBLE_DEVICES
from ..scripts.launchers.base import Seat
from ..scripts.logs.tail import tail
from ..store.folder import TrialFolder
from .command_execution import Execution, News
from .environment import LOOPBACK, node_environment, rank_variables
from .processes import Processes
from .workspace import Workspace


@dataclass(frozen=True)
class Place:
    ranks: int
    """On each node."""
    cores: float
    node: int = 0
    nodes: int = 1
    address: str = LOOPBACK


class Host:
    def __init__(self, gang_config: GangConfig, place: Place) -> None:
        self._config, self.place = gang_config, place
        self.scratch = Path(tempfile.mkdtemp(prefix="sweep-gang-"))
        self._workspace = Workspace(gang_config, self.scratch)
        self._own = range(place.node * place.ranks, (place.node + 1) * place.ranks)
        self._processes: Processes | None = None
        self._execution: Execution | None = None
        self._port_claim: socket.socket | None = None
        self._assignment: Assignment

    @property
    def _folder(self) -> TrialFolder:
        return TrialFolder(Path(self._assignment.dir))

    def devices(self) -> str:
        return os.environ.get(VISIBLE_DEVICES.get(self._config.device, ""), "")

    def claim_port(self) -> int:
        """A free TCP port. Holding its UDP twin keeps other gangs off it, and leaves it usable."""
        while True:
            if self._port_claim:
                self._port_claim.close()
            self._port_claim = socket.socket(type=socket.SOCK_DGRAM)
            self._port_claim.bind((self.place.address, 0))
            port: int = self._port_claim.getsockname()[1]
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind((self.place.address, port))
                return port

    def open(self, assignment: Assignment, rendezvous: str) -> Start:
        """Readies the trial's files, and returns what this node's ranks are to be told."""
        self._assignment = self._workspace.open(assignment, self._own)
        return Start(self._workspace.entry, self._config.device, self._assignment, rendezvous)

    def _environment(self, master: str, port: int) -> dict[str, str]:
        place = self.place
        shared = node_environment(
            self._config.env, self._config.device, place.address, place.cores / place.ranks
        )
        return shared | {"MASTER_ADDR": master, "MASTER_PORT": str(port), "LOCAL_SIZE": str(place.ranks)}

    def start_ranks(self, master: str, port: int, leader: str | tuple[str, int], key: bytes) -> list[int]:
        place, self._processes = self.place, Processes()
        env = self._environment(master, port) | {"SWEEP_GANG_KEY": key.hex()}
        if nursery := self._config.nursery:
            program = own_program(f"{__package__}.proxy", json.dumps(leader), nursery)
        else:
            program = own_program(f"{__package__}.rank", json.dumps(leader))
        for rank in self._own:
            self._processes.start(
                program,
                env | rank_variables(rank, place.ranks, place.nodes * place.ranks),
                self._workspace.cwd,
                self._folder.log(rank),
            )
        return self._processes.pids

    def start_command(self, number: int, master: str, port: int) -> tuple[list[int], list[int]]:
        """Returns the ids of the processes, and the ranks of the workers that are to be heard of."""
        place, job = self.place, self._workspace.entry.job
        assert job
        ranks = min(place.ranks, job.launches[number].ranks or place.ranks)
        devices = list(filter(None, self.devices().split(",")))[:ranks]
        scratch = Path(tempfile.mkdtemp(dir=self.scratch))
        seat = Seat(place.node, place.nodes, ranks, place.address, master, port, devices, scratch)
        env = self._environment(master, port) | {"NODE_RANK": str(place.node), "NNODES": str(place.nodes)}
        self._execution = Execution(job, number, self._assignment, seat, env, self._workspace.cwd)
        self._processes = self._execution.processes
        return self._processes.pids, self._execution.ranks

    def news(self) -> News:
        assert self._execution
        return self._execution.news()

    def statuses(self) -> list[int | None]:
        return self._processes.statuses() if self._processes else []

    def written(self) -> int:
        """Grows whenever the trial prints."""
        logs = map(self._folder.log, self._own)
        followed = self._execution.written if self._execution else 0
        return followed + sum(log.stat().st_size for log in logs if log.exists())

    def tail(self, rank: int) -> str:
        """A rank that printed nothing may never have been started, and then its launcher says why."""
        return tail(self._folder.log(rank)) or tail(self._folder.launcher_log(self.place.node))

    def dump_stacks(self) -> None:
        if self._execution:
            self._execution.dump_stacks()
        elif self._processes:
            self._processes.send_signal(signal.SIGUSR1)

    def ask_to_end(self) -> None:
        if self._processes:
            self._processes.send_signal(signal.SIGTERM)

    def end_processes(self) -> None:
        if running := self._execution or self._processes:
            running.end()
        self._processes = self._execution = None

    def begin_save(self, step: int) -> str:
        return str(self._workspace.begin_save(step))

    def finish_save(self, step: int) -> None:
        self._workspace.finish_save(step)

    def leave(self) -> None:
        """Called when the trial's attempt is over."""
        self._workspace.leave()

    def close(self) -> None:
        self.end_processes()
        if self._port_claim:
            self._port_claim.close()
        shutil.rmtree(self.scratch, ignore_errors=True)
