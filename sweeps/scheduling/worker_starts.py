"""Tells why Ray cannot start its workers, as soon as that is sure.

Ray itself notices a worker that died at its start only after a minute, and tries five times. Nothing here
goes by how long a start takes, so a slow machine, or a cluster that has yet to grow, is left alone.
"""

import contextlib
import os
import re
import resource
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import psutil

from ..core.errors import InputError, Problem
from ..core.secrets.redaction import Redactor
from . import ray_internals

_LOOK_SECONDS = 0.25
_SECOND_TRY_SECONDS = 2
"""How long Ray gets to begin another worker, after one has died."""
_REMOTE_SECONDS = 15
"""The same on another node, where it must also have come up."""
_NOTE_SECONDS = 20
_IDLE_SHARE = 0.005
"""A thread that uses less of a core than this does no work."""
_ERROR_LINES = 25
_FAILURE = re.compile(r"(?m)^Traceback \(most|^Fatal Python error|have not registered within the timeout")


@dataclass
class _Worker:
    process: psutil.Process | None
    """None if it was gone at once."""
    began: float = field(default_factory=time.monotonic)
    worked_at: float = field(default_factory=time.monotonic)
    cpu_seconds: float = 0.0

    def is_alive(self) -> bool:
        with contextlib.suppress(psutil.Error):
            if self.process and self.process.is_running():
                return self.process.status() != psutil.STATUS_ZOMBIE
        return False

    def idle_seconds(self) -> float:
        """How long its main thread and children have slept. To wait for a core or a disk is to work."""
        now = time.monotonic()
        with contextlib.suppress(psutil.Error, StopIteration):
            assert self.process
            main = next(one for one in self.process.threads() if one.id == self.process.pid)
            children = self.process.children(recursive=True)
            used = main.user_time + main.system_time + sum(sum(one.cpu_times()[:4]) for one in children)
            is_asleep = all(one.status() == psutil.STATUS_SLEEPING for one in (self.process, *children))
            if not is_asleep or abs(used - self.cpu_seconds) > max(
                0.02, _IDLE_SHARE * (now - self.worked_at)
            ):
                self.worked_at, self.cpu_seconds = now, used
        return now - self.worked_at


class WorkerWatch:
    """Follows the worker processes that Ray starts on this node from now on."""

    def __init__(self, note: Callable[[str], None] | None = None) -> None:
        self._log, self._note = ray_internals.NodeLog(), note
        self._workers: dict[int, _Worker] = {}
        self._looked_at = 0.0
        self._died_at: float | None = None
        """When one first died at its start, with no success since."""
        self._registered: set[int] = set()
        self._second_try: object = None

    def failure(self, has_resources: bool = True) -> InputError | None:
        """What keeps workers from starting. Ask again and again while one is being waited for.

        Unless what waits `has_resources`, a worker that does nothing is not what holds it up.
        """
        if (now := time.monotonic()) - self._looked_at < _LOOK_SECONDS or not self._log.is_readable:
            return None
        self._looked_at = now
        if not self._log.is_node_alive():
            printed = ray_internals.node_errors(self._log.folder)
            return start_failure("Ray's node on this machine has ended", printed)
        self._look()
        if self._died_at and not self._second_try:  # it may have been killed by chance
            self._second_try = _ask_for_a_worker(_this_node())
        is_starting = self._workers.keys() - self._registered
        if self._died_at and not is_starting and now - self._died_at > _SECOND_TRY_SECONDS:
            return start_failure("Ray's worker processes die as they start", self.errors())
        return self._hang() if has_resources else None

    def errors(self) -> str:
        """What the latest worker to fail has printed."""
        return self._log.worker_errors(self._registered)

    def rest(self) -> None:
        """Notes that no worker is needed. What happens meanwhile is not held against a later start."""
        if time.monotonic() - self._looked_at < _LOOK_SECONDS:
            return
        self._looked_at = time.monotonic()
        self._log.started_workers()
        self._log.skip_errors()
        self._workers, self._registered, self._died_at, self._second_try = {}, set(), None, None

    def _look(self) -> None:
        for pid in self._log.started_workers():
            self._workers[pid] = _Worker(None)
            with contextlib.suppress(psutil.Error):
                self._workers[pid].process = psutil.Process(pid)
        for pid, worker in list(self._workers.items()):
            is_alive = worker.is_alive()  # before the next, since it may register and end in between
            if pid not in self._registered and self._log.has_registered(pid):
                self._registered.add(pid)
                self._died_at = self._second_try = None
            if not is_alive:
                del self._workers[pid]
                was_too_slow = time.monotonic() - worker.began > self._log.start_limit - 1  # Ray kills those
                if pid not in self._registered and not was_too_slow:
                    self._died_at = self._died_at or time.monotonic()

    def _hang(self) -> InputError | None:
        """Only when Ray is about to give up on the first worker, and none has done anything for long."""
        if not self._workers:
            return None
        pid, first = next(iter(self._workers.items()))
        age, limit = time.monotonic() - first.began, self._log.start_limit
        if age < limit / 10:  # a healthy start is spared the search for child processes
            return None
        idle = [worker.idle_seconds() for worker in self._workers.values()]
        if self._note and age > _NOTE_SECONDS:
            self._note(f"Ray's worker, process {pid}, is slow to start.")
            self._note = None
        # One that has registered may only be spare, until Ray has replaced another that died.
        if age < (limit * 1.5 if pid in self._registered else limit - 2) or min(idle) < limit / 2:
            return None
        cause = (
            f"Ray's worker processes hang as they start: process {pid} has done nothing for {idle[0]:.0f} s"
        )
        fix = "If it only needs longer, set RAY_worker_register_timeout_seconds."
        return start_failure(cause, self._stack_of(first), fix)

    def _stack_of(self, worker: _Worker) -> str:
        """Ends a worker of our own Ray, whose fault handler then prints where it stands."""
        with contextlib.suppress(psutil.Error):
            if worker.process and os.getpid() in (one.pid for one in worker.process.parents()):
                worker.process.rlimit(resource.RLIMIT_CORE, (0, 0))
                worker.process.send_signal(signal.SIGABRT)
                worker.process.wait(2)
        lines = [line for line in self.errors().splitlines() if "<frozen " not in line]
        return "\n".join(lines[:_ERROR_LINES])  # the innermost call comes first


def wait_for_nodes(start: Callable[[], Mapping[Any, Mapping[str, Any]]]) -> list[Any]:
    """Waits for the tasks that `start` gives with their nodes. Raises InputError if one gets no worker.

    Only what another node prints is known of it. That may be another job's, so it counts once it has come
    again for a worker that we have asked for.
    """
    import ray

    printed: defaultdict[str, str] = defaultdict(str)
    second_tries: dict[str, Any] = {}
    failed_at: dict[str, float] = {}
    local = WorkerWatch()
    with contextlib.closing(ray_internals.RayletOutput()) as output:
        tasks = start()
        pending = list(tasks)
        while pending and (pending := ray.wait(pending, num_returns=len(pending), timeout=_LOOK_SECONDS)[1]):
            nodes = {tasks[task]["NodeManagerAddress"]: tasks[task]["NodeID"] for task in pending}
            if _this_node() in nodes.values() and (failure := local.failure()):
                raise failure
            for address, text in output.take():
                printed[address] += f"{text}\n"
                if address in nodes and _FAILURE.search(text):
                    if address in second_tries:
                        failed_at.setdefault(address, time.monotonic())
                    else:
                        second_tries[address] = _ask_for_a_worker(nodes[address])
            for address in nodes.keys() & failed_at.keys():
                has_worked = ray.wait([second_tries[address]], timeout=0)[0]
                if not has_worked and time.monotonic() - failed_at[address] > _REMOTE_SECONDS:
                    cause = f"Ray's worker processes fail as they start on the node {address}"
                    raise start_failure(cause, printed[address], "The node's `raylet.err` has the rest.")
    return list(tasks)


def _this_node() -> str:
    import ray

    return str(ray.get_runtime_context().get_node_id())


def _ask_for_a_worker(node: str) -> Any:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    place = NodeAffinitySchedulingStrategy(node, soft=False)
    return ray.remote(lambda: None).options(num_cpus=0, max_retries=0, scheduling_strategy=place).remote()


def start_failure(cause: str, output: str, further_fix: str = "") -> InputError:
    """The error for workers that cannot start, with the end of their `output` and the likeliest fix."""
    printed = re.sub(r"\x1b\[[0-9;]*m", "", output).splitlines()
    telling = (line for line in reversed(printed) if line.strip(" ^~") and "<frozen " not in line)
    lines = [*dict.fromkeys(telling)][::-1]  # each worker has printed the same
    shown = [f"  {line[:300]}" for line in lines[-_ERROR_LINES:]] or ["  (It printed nothing.)"]
    if hiding := _hiding_files(output):
        fix = (
            f"Rename or move {hiding[0]}: Ray's workers import it in place of the module `{hiding[0].stem}`."
        )
    else:
        fix = (
            "Ray's workers run this Python, with PYTHONPATH and the current folder on their path. Mend or "
            "remove what fails there, such as a `sitecustomize.py`, and check that memory is free."
        )
    fix = " ".join(
        filter(None, [fix, further_fix, "No trial is marked as failed, and the same command goes on."])
    )
    return InputError(Problem(cause, Redactor()("\n".join([*shown, fix]))))


def _hiding_files(output: str) -> list[Path]:
    """The user's modules that the output names, and that have the name of a library's."""
    given = [Path.cwd(), *map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))]
    folders = [folder.resolve() for folder in given]
    libraries = [entry for entry in sys.path if Path(entry).resolve() not in folders]
    modules = (
        module
        for folder in folders
        for module in (*folder.glob("*.py"), *(file.parent for file in folder.glob("*/__init__.py")))
    )
    return [
        module
        for module in modules
        if (str(module) in output or re.search(rf"'{re.escape(module.stem)}['.]", output))
        and module.stem != "sitecustomize"
        and PathFinder.find_spec(module.stem, libraries)
    ]


class FailedStarts:
    """Counts the gangs in a row whose actor failed before it was given a trial, as when it cannot import."""

    _PAUSE_SECONDS = 60

    def __init__(self, limit: int) -> None:
        self._limit, self._count = limit, 0
        self._failed_at, self._error = 0.0, ""

    def add(self, asked_at: float, error: str) -> None:
        """Counts a failed start.

        Those that began together count once, as one lost node may have taken them all.
        """
        if asked_at > self._failed_at:
            self._count, self._failed_at, self._error = self._count + 1, time.monotonic(), error

    def clear(self) -> None:
        self._count = 0

    @property
    def is_paused(self) -> bool:
        """Whether to make do with the gangs that are up, for now."""
        return self._count >= self._limit and time.monotonic() - self._failed_at < self._PAUSE_SECONDS

    def failure(self) -> InputError | None:
        return start_failure("Ray's workers fail as they start", self._error) if self.is_paused else None
