"""The Ray cluster of a run: an embedded one that stays on loopback, or one that exists already."""

import contextlib
import importlib
import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..core import signals
from ..core.errors import InputError, Problem
from ..core.hardware import Hardware
from ..core.secrets.redaction import redacted
from . import ray_internals
from .reaper import MARK, reaping
from .worker_starts import start_failure

_MAX_TEMP_PATH = 20  # Ray's socket paths must fit in 107 bytes, and it adds most of them

OBJECT_STORE_BYTES = 200 * 2**20

_is_head = False
"""Whether other nodes may join the Ray that this process has started."""
_given_back: dict[str, str | None] = {}
"""What the running embedded Ray has changed of the caller's variables."""


@contextlib.contextmanager
def environment(changes: Mapping[str, str]) -> Iterator[dict[str, str | None]]:
    """Sets variables for the duration of the block, and yields what they were."""
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield before
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _is_connected() -> bool:
    """It never starts the import of Ray, but waits for one that another thread has begun."""
    return "ray" in sys.modules and importlib.import_module("ray").is_initialized()


def is_embedded() -> bool:
    """Whether trials will run on this machine alone, on a Ray of our own."""
    return (bool(_given_back) and not _is_head) or not _is_connected()


def given_back() -> dict[str, str | None]:
    """The caller's values of the variables that the embedded Ray was started with."""
    return dict(_given_back)


def unusable(cause: str, fix: str) -> InputError:
    return InputError(Problem(redacted(cause).rstrip("."), fix))


def find_hardware() -> Hardware:
    """The hardware of the cluster which this process is connected to, or else of this machine."""
    if not _is_connected():
        return Hardware((ray_internals.local_resources(),))
    return Hardware(tuple(node["Resources"] for node in sys.modules["ray"].nodes() if node["Alive"]))


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Joins the cluster at `address`, if one is given."""
    if address is None:
        yield
        return
    import ray

    if _is_connected():
        raise InputError(
            Problem("this process is connected to Ray already", "Leave `address` out to use that.")
        )
    try:
        with environment({"RAY_USAGE_STATS_ENABLED": "0"}), ray_internals.without_signal_handler():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        fix = "Check the address and the token with `ray status`, or leave `--address` out to run here."
        raise unusable(f"Ray cannot be reached at {address}: {error}", fix) from None
    try:
        yield
    finally:
        ray_internals.shut_down()


@contextlib.contextmanager
def private_folder() -> Iterator[str]:
    """Yields a folder for one Ray node.

    On leaving, all that was started with its `node_variables` is ended.
    """
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _MAX_TEMP_PATH else "/tmp"
    with (
        tempfile.TemporaryDirectory(prefix="sw", dir=parent, ignore_cleanup_errors=True) as home,
        reaping(home),
    ):
        yield home


def node_variables(folder: str) -> dict[str, str]:
    return {
        MARK: folder,
        "SPT_NOENV": "1",  # or Ray's processes write their titles over the mark
        "PYTHONFAULTHANDLER": "1",  # a worker that crashes or hangs as it starts can say where
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_worker_niceness": "0",  # ranks inherit it, and could not undo it
    }


@contextlib.contextmanager
def running(hardware: Hardware, as_head: bool = False) -> Iterator[None]:
    """Starts an embedded Ray unless one is connected. Only `as_head` does it listen beyond loopback."""
    global _is_head
    if _is_connected():
        yield
        return
    import ray

    with private_folder() as home, contextlib.nullcontext() if as_head else ray_internals.single_machine():
        # Without this file in its home, Ray asks the cloud metadata addresses, even with usage stats off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        if (credentials := Path.home() / ".aws").is_dir():  # the gangs' actors write checkpoints to S3
            Path(home, ".aws").symlink_to(credentials)
        private = {
            "HOME": home,
            "NETRC": os.environ.get("NETRC", str(Path.home() / ".netrc")),  # W&B's logger is a Ray actor
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": str(int(as_head)),
            **node_variables(home),
            **_token(),
        }
        _is_head = as_head
        (resources,) = hardware.nodes
        try:
            with (
                environment(private) as before,
                ray_internals.lean(),
                ray_internals.without_signal_handler(),
                signals.blocked(),
                _naming_the_cause(home),
            ):
                ray.init(
                    "local",
                    num_cpus=int(resources["CPU"]),
                    include_dashboard=False,
                    object_store_memory=OBJECT_STORE_BYTES,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    _temp_dir=home,
                )
            _given_back.update({name: value for name, value in before.items() if name != MARK})
            yield
        finally:
            _given_back.clear()
            ray_internals.shut_down()


@contextlib.contextmanager
def _naming_the_cause(home: str) -> Iterator[None]:
    """Ray says only that its node timed out, when one of that node's processes has failed."""
    try:
        yield
    except Exception as error:
        if printed := ray_internals.node_errors(Path(home, "session_latest", "logs")):
            raise start_failure("Ray cannot start on this machine", f"{error}\n{printed}") from None
        raise


def _token() -> dict[str, str]:
    """The variables that lead Ray to its token, though its home is elsewhere.

    Ray caches the token for the life of the process. So a new one stays in the environment, where any
    later cluster of this process will find the same.
    """
    own = Path.home() / ".ray" / "auth_token"
    if not os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
        if own.exists():
            return {"RAY_AUTH_TOKEN_PATH": str(own)}
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    return {}
