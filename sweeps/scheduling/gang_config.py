"""Works out what all the gangs of a run are told, and refuses storage and GPUs that its nodes cannot use."""

import contextlib
from pathlib import Path

from ..core.errors import InputError, Problem
from ..core.messages import Entry
from ..driver.budget import grace_within_budget
from ..gangs.config import GangConfig
from ..gangs.environment import LOOPBACK, forwarded, node_environment
from ..gangs.forkserver import forkserver
from ..planning.plan import Plan
from ..scripts.job import Job
from ..store.checkpoints import Store
from ..store.shipping import pack_code
from . import cluster, node_info


def is_folder_shared(folder: Path, store: Store, is_elsewhere: bool, device: str) -> bool:
    """Whether all nodes see the sweep folder.

    Raises InputError when some node can reach neither that nor a store that `is_elsewhere`.
    """
    without = node_info.nodes_without(folder, device)
    unshared = store.local("") if is_elsewhere else folder
    if unshared and (blind := node_info.nodes_without(unshared, device) if is_elsewhere else without):
        cause = f"{unshared} is not shared with the node{'s' * (len(blind) > 1)} {', '.join(blind)}"
        fix = "Put the sweep folder on shared storage with `--dir`, or set `storage.checkpoints` to a shared "
        raise InputError(Problem(cause, f"{fix}folder or an s3:// URI."))
    return not without


def _environment(plan: Plan) -> dict[str, str | None]:
    own = plan.trainable.environment(plan.resolver.target(plan.example.layout), plan.settings.env)
    return {**cluster.given_back(), **forwarded(), **own}


class Forkservers(contextlib.ExitStack):
    """Starts a forkserver for each kind of rank that can be forked, and ends them on leaving."""

    def __init__(self) -> None:
        super().__init__()
        self._sockets: dict[str, str] = {}

    def of(self, plan: Plan) -> str | None:
        """The socket of the forkserver for a plan's ranks, or None if they must start fresh."""
        task, target = plan.built_in and plan.settings.trainable, plan.resolver.target(plan.example.layout)
        env = node_environment(_environment(plan), "cpu", LOOPBACK, plan.settings.resources.cpus_per_rank)
        if not (task and target.device == "cpu" and env["OMP_NUM_THREADS"] == "1" and cluster.is_embedded()):
            return None
        if (kind := repr([task, target.backend, plan.settings.env])) not in self._sockets:
            self._sockets[kind] = self.enter_context(forkserver(task, target.backend, env))
        return self._sockets[kind]


def _code_folders(entry: Entry | Job, cwd: Path) -> list[Path]:
    """Where the user's code is, which other nodes need."""
    if isinstance(entry, Entry) and entry.task:
        return []
    if isinstance(entry, Entry) and entry.file:
        return [cwd, Path(entry.file).parent]
    return [cwd]


def make_gang_config(
    plan: Plan, store: Store, is_shared: bool, waits_at_rungs: bool, forkserver: str | None = None
) -> GangConfig:
    """What all gangs of a run are told. The cluster must be running. Raises InputError."""
    settings, trainable, entry = plan.settings, plan.trainable, plan.trainable.entry()
    if plan.resolver.device == "gpu" and trainable.runs_in_known_python:
        node_info.refuse_unusable_gpus(trainable.main_python, _environment(plan), bool(plan.built_in))
    return GangConfig(
        entry=entry,
        device=plan.resolver.device,
        cwd=str(plan.cwd),
        env=_environment(plan),
        silence=settings.limits.silence,
        grace=grace_within_budget(settings.budget, settings.limits.grace),
        checkpoint_every=settings.checkpoint.every,
        keeps_final=settings.checkpoint.keep > 0,
        waits_at_rungs=waits_at_rungs,
        store=store,
        is_folder_shared=is_shared,
        code={} if cluster.is_embedded() else pack_code(_code_folders(entry, plan.cwd)),
        forkserver=forkserver,
        reuse_ranks=settings.reuse_ranks,
        secrets=plan.secrets,
    )
