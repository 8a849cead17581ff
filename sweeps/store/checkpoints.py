"""The checkpoints of a sweep: in a folder that ranks write into, or in S3, through a copy on the node."""

import contextlib
import functools
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from ..core import durability
from ..core.errors import InputError, Problem
from ..core.secrets.redaction import redacted
from ..core.state import Checkpoint
from ..own.search_spaces import stable_hash

CHECKPOINTS = "checkpoints"
SAVED_MARK = ".saved"
"""In each checkpoint that goes to an object store, which has no empty folders."""

_MAX_COPY_BYTES = 5 * 2**30
"""S3 copies no larger object in one request, and pyarrow never copies in parts."""


def checkpoint_key(trial: str, step: int) -> str:
    return f"{trial}/{CHECKPOINTS}/step-{step}"


class Store(ABC):
    """Holds folders under keys. A checkpoint counts only once the journal names it, so each is atomic."""

    @abstractmethod
    def local(self, key: str) -> Path | None:
        """Where a rank can use the folder as it is, if anywhere."""

    @abstractmethod
    def put(self, folder: Path, key: str) -> None:
        """Adds the folder's files to those that the key has."""

    @abstractmethod
    def get(self, key: str, folder: Path) -> None: ...

    @abstractmethod
    def sizes(self, key: str) -> list[int] | None:
        """Of each file, or None when there is no such key."""

    @abstractmethod
    def names(self, key: str) -> list[str]: ...

    @abstractmethod
    def delete(self, key: str) -> None: ...

    @abstractmethod
    def duplicate(self, key: str, to: str) -> None: ...

    @abstractmethod
    def checksums(self, key: str) -> str: ...

    @abstractmethod
    def _damage(self, key: str, checksums: str) -> str | None: ...

    def damage(self, trial: str, saved: Checkpoint) -> str | None:
        """What is wrong with a checkpoint, if anything. It may read all of it, so the driver never asks."""
        key = checkpoint_key(trial, saved.step)
        if saved.checksums:
            return self._damage(key, saved.checksums)
        is_short = self.size(trial, saved.step) < saved.bytes
        return f"{self.local(key) or key} has lost some of its bytes" if is_short else None

    def send(self, key: str, other: "Store", to: str) -> None:
        """Into another store."""
        source, target = self.local(key), other.local(to)
        if source and target:
            shutil.copytree(source, target, copy_function=_link_or_copy)
            durability.flush_tree(target, parents=3)
            return
        with tempfile.TemporaryDirectory() as scratch:
            self.get(key, Path(scratch))
            other.put(Path(scratch), to)

    def has(self, trial: str, step: int) -> bool:
        return self.sizes(checkpoint_key(trial, step)) is not None

    def size(self, trial: str, step: int) -> int:
        return sum(self.sizes(checkpoint_key(trial, step)) or ())

    def remove(self, trial: str, step: int) -> None:
        self.delete(checkpoint_key(trial, step))

    def keep_only(self, trial: str, step: int | None) -> None:
        """Removes the trial's other checkpoints, such as one that a crash left half written."""
        for name in self.names(f"{trial}/{CHECKPOINTS}"):
            if name != f"step-{step}":
                self.delete(f"{trial}/{CHECKPOINTS}/{name}")


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self._root = root

    def local(self, key: str) -> Path:
        return self._root / key

    def put(self, folder: Path, key: str) -> None:
        shutil.copytree(folder, self._root / key, dirs_exist_ok=True)

    def get(self, key: str, folder: Path) -> None:
        if (self._root / key).exists():
            shutil.copytree(self._root / key, folder, dirs_exist_ok=True)

    def sizes(self, key: str) -> list[int] | None:
        folder = self._root / key
        return (
            [file.stat().st_size for file in folder.rglob("*") if file.is_file()] if folder.is_dir() else None
        )

    def names(self, key: str) -> list[str]:
        return [entry.name for entry in (self._root / key).glob("*")]

    def delete(self, key: str) -> None:
        folder = self._root / key
        doomed = folder.with_suffix(".dropped")  # never seen half removed
        shutil.rmtree(doomed, ignore_errors=True)
        with contextlib.suppress(OSError):
            shutil.rmtree(folder.rename(doomed), ignore_errors=True)

    def duplicate(self, key: str, to: str) -> None:
        self.send(key, self, to)

    def checksums(self, key: str) -> str:
        return durability.checksums(self._root / key)

    def _damage(self, key: str, checksums: str) -> str | None:
        return durability.damage(self._root / key, checksums)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


class ObjectStore(Store):
    def __init__(self, uri: str, prefix: str, credentials: dict[str, str]) -> None:
        self._uri, self._prefix, self._credentials = uri, prefix, credentials

    def __reduce__(self) -> tuple[Any, ...]:
        return ObjectStore, (self._uri, self._prefix, self._credentials)

    @functools.cached_property
    def _opened(self) -> tuple[Any, str]:
        import pyarrow.fs

        os.environ.update(self._credentials)
        if "AWS_ACCESS_KEY_ID" in os.environ or "@" in self._uri:  # the cloud's metadata has nothing to add
            os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
        system, root = pyarrow.fs.FileSystem.from_uri(self._uri)
        return system, f"{root.rstrip('/')}/{self._prefix}"

    def _path(self, key: str) -> str:
        return f"{self._opened[1]}/{key}"

    def _list(self, key: str, recursive: bool) -> list[Any]:
        from pyarrow.fs import FileSelector

        found: list[Any] = self._opened[0].get_file_info(FileSelector(self._path(key), True, recursive))
        return found

    def _files(self, key: str) -> dict[str, int]:
        start = len(self._path(key)) + 1
        return {entry.path[start:]: entry.size for entry in self._list(key, True) if entry.is_file}

    def local(self, key: str) -> None:
        return None

    def put(self, folder: Path, key: str) -> None:
        for file in filter(Path.is_file, folder.rglob("*")):
            target = self._path(f"{key}/{file.relative_to(folder)}")
            with file.open("rb") as source, self._opened[0].open_output_stream(target, None) as stream:
                shutil.copyfileobj(source, stream, 2**24)

    def get(self, key: str, folder: Path) -> None:
        for name in self._files(key):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (
                self._opened[0].open_input_stream(self._path(f"{key}/{name}"), None) as stream,
                (folder / name).open("wb") as file,
            ):
                shutil.copyfileobj(stream, file, 2**24)

    def sizes(self, key: str) -> list[int] | None:
        return list(self._files(key).values()) or None

    def names(self, key: str) -> list[str]:
        return [entry.base_name for entry in self._list(key, False)]

    def delete(self, key: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._opened[0].delete_dir(self._path(key))

    def checksums(self, key: str) -> str:
        """Of names and sizes. The store itself guards an object's content."""
        return " ".join(stable_hash([name, size])[:8] for name, size in self._files(key).items())

    def _damage(self, key: str, checksums: str) -> str | None:
        is_whole = set(checksums.split()) <= set(self.checksums(key).split())
        return None if is_whole else f"an object under {self._path(key)} is missing or damaged"

    def duplicate(self, key: str, to: str) -> None:
        system = self._opened[0]
        for name, size in self._files(key).items():
            source, target = self._path(f"{key}/{name}"), self._path(f"{to}/{name}")
            if size <= _MAX_COPY_BYTES:
                system.copy_file(source, target)
                continue
            with (
                system.open_input_stream(source, None) as old,
                system.open_output_stream(target, None) as new,
            ):
                shutil.copyfileobj(old, new, 2**24)


def open_store(where: str | None, trials: Path, prefix: str) -> Store:
    """The store that `storage.checkpoints` names. `prefix` keeps sweeps apart there. Raises InputError."""
    if where is None:
        return FolderStore(trials)
    credentials = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    try:
        if "://" not in where:
            Path(where, prefix).mkdir(parents=True, exist_ok=True)
            return FolderStore(Path(where, prefix))
        store = ObjectStore(where, prefix, credentials)
        store.names("")
    except (OSError, ValueError) as error:
        cause = redacted(f"the checkpoint storage {where} cannot be used: {error}").rstrip(".")
        fix = "Check the address, that the bucket or folder exists, and the AWS_* variables."
        raise InputError(Problem(cause, fix, ("storage", "checkpoints"))) from None
    return store
