"""All that we use of Ray's private API.

test_ray_internals.py, test_activity.py or test_worker_starts.py fails when that changes.
"""

import contextlib
import functools
import gc
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from ..core.hardware import Resources

MEMORY_MONITOR = "Ray's memory monitor ended the gang, since its node was short of host memory"


def local_resources() -> Resources:
    """What an embedded Ray would find here. There is no public way to ask without starting one."""
    from ray._private.resource_and_label_spec import ResourceAndLabelSpec
    from ray._private.utils import get_num_cpus

    override: Resources = ResourceAndLabelSpec._load_env_resources()
    cores = min(get_num_cpus(override_docker_cpu_warning=True), len(os.sched_getaffinity(0)))
    resources: Resources = {"CPU": max(cores, 1)}
    logging.disable(logging.WARNING)  # each vendor's probe comments on finding nothing
    try:
        manager, count = ResourceAndLabelSpec._get_current_node_accelerator(override.get("GPU"), override)
    finally:
        logging.disable(logging.NOTSET)
    if manager:
        resources[manager.get_resource_name()] = count
    return resources | override


@contextlib.contextmanager
def single_machine() -> Iterator[None]:
    """Keeps a new Ray on loopback. Ray reads its switch at import, which in a notebook may be long past."""
    from ray._private import ray_constants

    was_enabled, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = was_enabled


@contextlib.contextmanager
def lean() -> Iterator[None]:
    """Spares a new Ray its autoscaler, its log reader and its idle workers: each takes a second to start."""
    from ray._private.parameter import RayParams

    without = functools.partialmethod(RayParams.__init__, no_monitor=True, include_log_monitor=False)
    with (
        mock.patch.object(RayParams, "__init__", without),
        mock.patch.dict(os.environ, RAY_enable_worker_prestart="0", RAY_prestart_worker_first_driver="0"),
    ):
        yield


@contextlib.contextmanager
def without_signal_handler() -> Iterator[None]:
    """Keeps `ray.init` from taking SIGTERM for itself, and ending Ray on it."""
    with mock.patch("ray._private.utils.set_sigterm_handler"):
        yield


@contextlib.contextmanager
def surviving_lost_actors() -> Iterator[None]:
    """Keeps Tune from ending the whole experiment at an actor's error of a kind that it does not expect.

    One is that of the memory monitor, for which the trial's error file then has MEMORY_MONITOR.
    """
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import OutOfMemoryError, RayActorError, RayError, RayTaskError
    from ray.tune.experiment import Trial

    def expecting(method: Any) -> Any:
        def call(manager: Any, exception: Exception, **others: Any) -> None:
            if not isinstance(exception, RayActorError | RayTaskError):
                start = f"{MEMORY_MONITOR}\n" * isinstance(exception, OutOfMemoryError)
                exception = RayActorError(error_msg=f"{start}{exception}")
            method(manager, exception=exception, **others)

        return call

    def default_result(trial: Any, ask: Any = Trial._get_default_result_or_future) -> Any:
        try:
            return ask(trial)
        except RayError:
            trial._default_result_or_future = None
            return None

    methods = {name: getattr(RayActorManager, name) for name in ("_actor_task_failed", "_actor_start_failed")}
    with (
        mock.patch.multiple(RayActorManager, **{name: expecting(one) for name, one in methods.items()}),
        mock.patch.object(Trial, "_get_default_result_or_future", default_result),
    ):
        yield


def shut_down() -> None:
    """Shuts Ray down safely.

    It would end the whole process if another thread's garbage collection freed a handle meanwhile.

    The processes of an embedded one block SIGTERM, and Ray would wait a second for each before it kills it.
    """
    import ray
    from ray._private.node import Node

    def kill_all(node: Any, kill: Any = Node.kill_all_processes, **options: Any) -> None:
        kill(node, **options | {"allow_graceful": False})

    was_enabled = gc.isenabled()
    gc.disable()
    try:
        with mock.patch.object(Node, "kill_all_processes", kill_all):
            ray.shutdown()
    finally:
        if was_enabled:
            gc.enable()


def is_actor(process: psutil.Process, class_name: str) -> bool:
    """Whether it is an actor of that class in some Ray, as its title shows."""
    return "".join(process.cmdline()[:1]).startswith(f"ray::{class_name}")


class NodeLog:
    """What the logs of this machine's Ray node say of its workers, from now on.

    Ray has no call for a worker that has not registered yet.
    """

    _STARTED = re.compile(rb"Started worker process with pid (\d+)")
    _RAYLET = re.compile(rb"\[\S+ \S+ \w (\d+) \d+\] \(raylet\)")

    def __init__(self) -> None:
        import ray
        from ray._private.worker import global_worker

        self.start_limit = float(os.environ.get("RAY_worker_register_timeout_seconds", 60))  # noqa: SIM112
        """The seconds after which Ray kills a worker that has not registered."""
        self._raylet: psutil.Process | None = None
        self.is_readable = False
        """False under Ray's client, and where the node's files or processes are in another container."""
        self.folder, self._offset, self._errors_offset = Path(), 0, 0
        if not (ray.is_initialized() and global_worker.node):
            return
        self.folder = Path(global_worker.node.get_logs_dir_path())
        with contextlib.suppress(OSError), (self.folder / "raylet.out").open("rb") as file:
            found, self._offset = self._RAYLET.search(file.read(4096)), file.seek(0, os.SEEK_END)
            with contextlib.suppress(psutil.Error):
                self._raylet = psutil.Process(int(found[1])) if found else None
                self.is_readable = bool(self._raylet and self._raylet.name() == "raylet")
            self.is_readable |= bool(global_worker.node.all_processes)
        self.skip_errors()

    def is_node_alive(self) -> bool:
        with contextlib.suppress(psutil.NoSuchProcess):
            return bool(self._raylet and self._raylet.status() != psutil.STATUS_ZOMBIE)
        return False

    def started_workers(self) -> list[int]:
        """The ids of the processes that were started since the last call."""
        text = _read_from(self.folder / "raylet.out", self._offset)
        text = text[: text.rfind(b"\n") + 1]
        self._offset += len(text)
        return list(map(int, self._STARTED.findall(text)))

    def has_registered(self, pid: int) -> bool:
        return any(self.folder.glob(f"python-core-worker-*_{pid}.log"))

    def skip_errors(self) -> None:
        """Leaves what has been printed so far out of `worker_errors`."""
        self._errors_offset += len(_read_from(self.folder / "raylet.err", self._errors_offset))

    def worker_errors(self, registered: Iterable[int]) -> str:
        """What workers have printed as errors. Until one registers, that goes into its raylet's file."""
        early = _read_from(self.folder / "raylet.err", self._errors_offset)
        own = (_read_from(file) for pid in registered for file in self.folder.glob(f"worker-*-{pid}.err"))
        lines = b"".join([early, *own]).decode(errors="replace").splitlines()
        return "\n".join(line for line in lines if not re.match(r":\w+_(id|name):|Extension modules: ", line))


class RayletOutput:
    """What a cluster's raylets, and their workers that have not registered, print from now on."""

    def __init__(self) -> None:
        import ray
        from ray._private.worker import global_worker

        self._subscriber = None
        if global_worker.node:  # Ray's client has none
            address = ray.get_runtime_context().gcs_address
            self._subscriber = ray._raylet.GcsLogSubscriber(address=address)
            self._subscriber.subscribe()

    def take(self) -> Iterator[tuple[str, str]]:
        """Each new piece, after its node's address."""
        for _ in range(1000):  # other jobs may never stop printing
            if not (self._subscriber and (batch := self._subscriber.poll(timeout=0.1)) and batch["lines"]):
                return
            if batch["pid"] == "raylet":
                yield batch["ip"], "\n".join(batch["lines"])

    def close(self) -> None:
        if self._subscriber:
            self._subscriber.close()


def node_errors(logs: Path) -> str:
    """The error of one of a node's agents, or else of its raylet or GCS, from the folder of its logs."""
    logged = (b"".join(_read_from(file).rpartition(b"Traceback (")[1:]) for file in logs.glob("*_agent.log"))
    names = ("*_agent.err", "raylet.err", "gcs_server.err")
    printed = (_read_from(file) for name in names for file in sorted(logs.glob(name)))
    errors = [*(text for text in logged if text.startswith(b"Traceback")), *printed]
    return next(filter(bytes.strip, errors), b"").decode(errors="replace")


def _read_from(file: Path, offset: int = 0) -> bytes:
    with contextlib.suppress(OSError), file.open("rb") as opened:
        opened.seek(offset)
        return opened.read()
    return b""


def actor_of(tune_trial: Any) -> Any:
    """The actor of a running Tune trial. A scheduler's decisions alone cannot carry a message to it."""
    return tune_trial.temporary_state.ray_actor


def _unwrapped(tune_controller: Any) -> Any:
    """Tune hands a scheduler its controller in a wrapper that restricts what may be read."""
    return getattr(tune_controller, "_tune_controller", tune_controller)


def has_resources(tune_controller: Any, tune_trial: Any) -> bool:
    """Whether Ray has granted the trial's placement group. Its actor may take long to start after that."""
    controller = _unwrapped(tune_controller)
    actor = controller._trial_to_actor.get(tune_trial)
    return actor is not None and bool(controller._actor_manager.is_actor_started(actor))


def kill_starting_actor(tune_controller: Any, tune_trial: Any) -> None:
    """Kills a trial's actor that is not up yet. Tune would wait five seconds for it as it ends."""
    import ray

    controller = _unwrapped(tune_controller)
    live = controller._actor_manager._live_actors_to_ray_actors_resources
    if found := live.get(controller._trial_to_actor.get(tune_trial)):
        ray.kill(found[0])


class ActorCache:
    """The actors that Tune keeps between trials.

    By itself Tune keeps one, and only while no trial waits for other resources. With two shapes of gang it
    would so end a warm gang of one shape whenever a gang of the other is starting or changing trials.
    """

    def __init__(self, tune_controller: Any) -> None:
        self._controller = _unwrapped(tune_controller)
        self._cache = self._controller._actor_cache
        self._kept: set[Any] = set()

    def keep(self, resources: Any) -> None:
        """Has actors with this placement group factory stay until they are released."""
        if resources not in self._kept:
            self._kept.add(resources)
            self._cache.increase_max(resources, sys.maxsize)

    def idle(self) -> Counter[Any]:
        """How many actors it holds, by placement group factory."""
        return +Counter({resources: len(actors) for resources, actors in self._cache._cached_objects.items()})

    def release(self, resources: Any) -> None:
        actor = self._cache.pop_cached_object(resources)
        actor.set_on_stop(None)
        actor.set_on_error(None)
        self._controller._remove_actor(actor)
