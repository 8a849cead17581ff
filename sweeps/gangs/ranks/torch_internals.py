"""Makes `init_process_group` work on a warm rank as it does under torchrun, and keeps it off the network.

The changes are made when a trainable imports torch, so one that does not pays nothing.
"""

import functools
import os
import sys
from datetime import timedelta
from types import ModuleType
from typing import Any

import wrapt


class WarmProcessGroup:
    def __init__(self) -> None:
        self._rendezvous = ""
        self._stores = 0
        self._is_inherited = False
        self._backend: Any = None
        self._server: Any = None
        wrapt.register_post_import_hook(self._install, "torch.distributed")

    def begin_trial(self, rendezvous: str) -> None:
        self._rendezvous, self._stores = rendezvous, 0
        distributed = sys.modules.get("torch.distributed")
        self._is_inherited = bool(distributed and distributed.is_available() and distributed.is_initialized())
        if not self._is_inherited:
            _forget_deepspeed_groups()

    def _install(self, distributed: ModuleType) -> None:
        if not distributed.is_available():
            return
        rendezvous: Any = sys.modules["torch.distributed.rendezvous"]
        tcp_store, init = rendezvous._create_c10d_store, distributed.init_process_group

        def create_store(host: str, port: int, rank: int, size: int, timeout: timedelta, *more: Any) -> Any:
            """torch's TCP store listens on all interfaces and asks DNS about peers. A file does neither."""
            if str(port) != os.environ.get("MASTER_PORT"):
                return tcp_store(host, port, rank, size, timeout, *more)
            self._stores += 1
            name = f"{self._rendezvous}-{self._stores}"
            if os.environ["LOCAL_WORLD_SIZE"] != os.environ["WORLD_SIZE"]:
                # Across nodes one server stays up, since a second could not have the port.
                self._server = self._server or tcp_store(host, port, rank, size, timeout, *more)
                return distributed.PrefixStore(name, self._server)
            store = distributed.FileStore(name, size)
            store.set_timeout(timeout)
            return store

        @functools.wraps(init)
        def init_process_group(backend: Any = None, *arguments: Any, **keywords: Any) -> None:
            """A trial that is stopped never reaches `destroy_process_group`; the next one takes its group."""
            is_inherited, self._is_inherited = self._is_inherited, False
            if is_inherited and distributed.is_initialized():
                if backend == self._backend:
                    return
                distributed.destroy_process_group()
                _forget_deepspeed_groups()
            self._backend = backend
            init(backend, *arguments, **keywords)

        rendezvous._create_c10d_store = create_store
        for module in (distributed, distributed.distributed_c10d):
            vars(module)["init_process_group"] = init_process_group


def _forget_deepspeed_groups() -> None:
    """DeepSpeed caches subgroups in module globals, where they outlive `destroy_process_group`."""
    if groups := sys.modules.get("deepspeed.utils.groups"):
        for name, value in vars(groups).items():
            if name.endswith(("_GROUP", "_GROUP_RANKS", "_GROUP_TABLE")) or name in ("mpu", "mesh_device"):
                vars(groups)[name] = {} if isinstance(value, dict) else None
        vars(sys.modules["deepspeed.comm.comm"])["cdb"] = None
