"""A gang's part on one node: its processes and its files. The coordinator may be on another node."""

import contextlib
import dataclasses
import json
import secrets
import shutil
import signal
import socket
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..core.durability import read_json, write_json
from ..core.messages import Assignment, Entry
from ..own import own_program
from ..scripts.hooks.protocol import HookSettings
from ..scripts.job import Job
from ..scripts.launchers.base import NodePlacement
from ..scripts.logs.tail import tail
from ..store import script_output
from ..store.own_checkpoints import CheckpointWatcher
from ..store.trial_folder import TrialFolder
from .commands.execution import CommandExecution, CommandStatus
from .commands.hook_files import HookFiles
from .config import GangConfig
from .environment import LOOPBACK, device_variables, node_environment, rank_variables
from .processes import Processes
from .rank_messages import Start
from .workspace import Workspace

T = TypeVar("T")


@dataclass(frozen=True)
class NodeShare:
    """Which of its gang's nodes this is, and the ranks and cores that it has."""

    ranks: int
    """On each node."""
    cores: float
    node: int = 0
    nodes: int = 1
    address: str = LOOPBACK
    devices: tuple[str, ...] = ()
    """The ids of its accelerators."""


class GangNode:
    def __init__(self, gang_config: GangConfig, share: NodeShare) -> None:
        self._config, self.share = gang_config, share
        self.devices = ",".join(share.devices)
        self.scratch = Path(tempfile.mkdtemp(prefix="sweep-gang-"))
        self._workspace = Workspace(gang_config, self.scratch)
        self._own = range(share.node * share.ranks, (share.node + 1) * share.ranks)
        self._moves_output = share.node == 0 or not gang_config.is_folder_shared
        self._processes: Processes | None = None
        self._execution: CommandExecution | None = None
        self._hooks: HookFiles | None = None
        self._checkpoints: CheckpointWatcher | None = None
        self._port_claims: dict[str, socket.socket] = {}

    def claim_port(self, use: str = "rendezvous") -> int:
        """A free TCP port. Holding its UDP twin keeps other gangs off it, and leaves it usable."""
        while True:
            if use in self._port_claims:
                self._port_claims[use].close()
            claim = self._port_claims[use] = socket.socket(type=socket.SOCK_DGRAM)
            claim.bind((self.share.address, 0))
            port: int = claim.getsockname()[1]
            with socket.socket() as probe, contextlib.suppress(OSError):
                probe.bind((self.share.address, port))
                return port

    def open_trial(self, assignment: Assignment) -> None:
        """Readies the trial's files on this node."""
        self._assignment = self._workspace.open(assignment, self._own)
        self._folder = TrialFolder(Path(self._assignment.dir))

    def start_message(self, rendezvous: str) -> Start:
        """What this node's ranks are told of the open trial."""
        entry = self._workspace.entry
        assert isinstance(entry, Entry)
        stays_warm = bool(entry.task) or self._config.reuse_ranks
        return Start(entry, self._config.device, self._assignment, rendezvous, stays_warm)

    def _environment(self, master: str, port: int) -> dict[str, str]:
        share = self.share
        shared = node_environment(
            self._config.env, self._config.device, share.address, share.cores / share.ranks
        )
        shared |= device_variables(self._config.device, self.devices) if share.devices else {}
        return shared | {"MASTER_ADDR": master, "MASTER_PORT": str(port), "LOCAL_SIZE": str(share.ranks)}

    def start_ranks(
        self, master: str, port: int, coordinator: str | tuple[str, int], key: bytes
    ) -> list[int]:
        share, self._processes = self.share, Processes()
        env = self._environment(master, port) | {"SWEEP_GANG_KEY": key.hex()}
        module, arguments = "rank_process", [json.dumps(coordinator)]
        if self._config.forkserver:
            module, arguments = "forkserver_client", [*arguments, self._config.forkserver]
        program = own_program(f"{__package__}.ranks.{module}", *arguments)
        for rank in self._own:
            self._processes.start(
                program,
                env | rank_variables(rank, share.ranks, share.nodes * share.ranks),
                self._workspace.cwd,
                self._folder.log(rank),
            )
        return self._processes.pids

    def start_command(
        self, number: int, master: str, port: int, free_port: int
    ) -> tuple[list[int], list[int]]:
        """Starts the job's command with this number. Returns the ids of its processes, and its ranks."""
        share, job = self.share, self._workspace.entry
        assert isinstance(job, Job)
        ranks = min(share.ranks, job.launches[number].ranks or share.ranks)
        devices = list(share.devices[:ranks])
        scratch = Path(tempfile.mkdtemp(dir=self.scratch))
        placement = NodePlacement(
            share.node, share.nodes, ranks, share.address, master, port, devices, scratch, free_port
        )
        env = self._environment(master, port) | {"NODE_RANK": str(share.node), "NNODES": str(share.nodes)}
        self._execution = CommandExecution(
            job,
            number,
            self._assignment,
            placement,
            env,
            self._workspace.cwd,
            self._hooks,
            self._config.secrets,
        )
        self._processes = self._execution.processes
        return self._processes.pids, self._execution.ranks

    def poll(self, has_progress: bool = False, has_objective: bool = False) -> CommandStatus:
        assert self._execution
        return self._execution.poll(has_progress, has_objective)

    def open_hooks(self, settings: HookSettings, is_restored: bool) -> None:
        """`is_restored` says that a hook is to resume the script."""
        job, restore = self._workspace.entry, self._assignment.restore
        assert isinstance(job, Job)
        seed_file = self._folder.seed(self.share.node)
        if not (seed := read_json(seed_file) if restore else 0):
            write_json(seed_file, seed := 1 + secrets.randbits(64))
        settings = dataclasses.replace(
            settings,
            restore=restore if is_restored else None,
            seed=seed,
            trial_dir=self._assignment.dir,
        )
        self._hooks = HookFiles(Path(tempfile.mkdtemp(dir=self.scratch)), settings, job.is_hooked)
        if is_restored and self._moves_output:
            script_output.hide(self._folder)

    def bring_back_output(self) -> None:
        if self._moves_output:
            script_output.bring_back(self._folder)

    def was_signalled(self) -> bool:
        return bool(self._hooks and self._hooks.was_signalled())

    def watch_checkpoints(self, pattern: str | None, step: int) -> None:
        """For a script that writes its own, and goes on from `step`."""
        if self._moves_output:
            self._checkpoints = CheckpointWatcher(self._folder, pattern, self.share.node, step)

    def note_step(self, step: int, is_over: bool, is_clean: bool) -> None:
        if self._checkpoints:
            with contextlib.suppress(OSError):  # a full disk or a deleted folder is reported by others
                self._checkpoints.note_step(step, is_over, is_clean)

    def tell_hooks(self, method: str, *arguments: object) -> None:
        getattr(self._hooks, method)(*arguments)

    def statuses(self) -> list[int | None]:
        return self._processes.statuses() if self._processes else []

    def written(self) -> int:
        """Grows whenever the trial prints."""
        logs = map(self._folder.log, self._own)
        followed = self._execution.written if self._execution else 0
        return followed + sum(log.stat().st_size for log in logs if log.exists())

    def tail(self, rank: int) -> str:
        """A rank that printed nothing may never have been started, and then its launcher says why."""
        return tail(self._folder.log(rank)) or tail(self._folder.launcher_log(self.share.node))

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
        folder = self._workspace.begin_save(step)
        if self._hooks:
            self._hooks.save_to(folder)
        return str(folder)

    def finish_save(self, step: int) -> None:
        self._workspace.finish_save(step)

    def close_trial(self) -> None:
        """Called when the trial's attempt is over."""
        self._checkpoints = None
        if self._hooks:
            self._hooks.remove()
            self._hooks = None
            self.bring_back_output()
        self._workspace.leave()

    def close(self) -> None:
        self.end_processes()
        for claim in self._port_claims.values():
            claim.close()
        shutil.rmtree(self.scratch, ignore_errors=True)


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
