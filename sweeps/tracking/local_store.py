"""The MLflow store inside a sweep folder. It is only a mirror, so one that cannot be used is made anew."""

import contextlib
import dataclasses
import errno
import fcntl
import functools
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..core.errors import InputError, Problem
from ..results import Results
from ..store.folder import SweepFolder

_PATHS = (
    *(("experiments", "artifact_location"), ("runs", "artifact_uri"), ("logged_models", "artifact_location")),
    *(("model_versions", "source"), ("model_versions", "storage_location")),
)
"""The tables and the columns that hold paths."""
_COPY_ATTEMPTS = 5
_BUSY_SECONDS = 20
"""How long a reader such as the UI is waited for, as in MLflow."""


def set_aside_if_unusable(folder: SweepFolder, note: Callable[[str], None]) -> None:
    """For the holder of the folder's lock."""
    drop_stale_lock(folder)
    if folder.mlflow_database.exists() and not _is_sound(folder.mlflow_database):
        kept = folder.set_aside(folder.mlflow)
        note(f"{folder.mlflow_database} is damaged, and is made anew. The old one is in {kept}.")
    folder.mlflow.mkdir(exist_ok=True)
    follow_move(folder, folder.mlflow_database)


def follow_move(folder: SweepFolder, database: Path) -> None:
    """MLflow stores absolute paths. After a move or a copy, this points them to the new place."""
    if not (database.exists() and (manifest := folder.read_manifest())):
        return
    home = (folder.mlflow / "artifacts").as_uri()
    with contextlib.closing(connect(database)) as connection, connection:
        places = connection.execute("SELECT artifact_location FROM experiments").fetchall()
        for old in {place for (place,) in places if place.endswith("/mlflow/artifacts")} - {home}:
            for table, column in _PATHS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": home},
                )
        uids = connection.execute("SELECT DISTINCT value FROM tags WHERE key = 'sweep.uid'").fetchall()
        if any(uid != manifest.uid for (uid,) in uids):  # a copy is a sweep of its own
            connection.execute("UPDATE tags SET value = ? WHERE key = 'sweep.uid'", [manifest.uid])


def drop_stale_lock(folder: SweepFolder) -> None:
    """Removes what stands for SQLite's lock where there are none, which outlives a killed driver."""
    shutil.rmtree(f"{folder.mlflow_database}.lock", ignore_errors=True)


def allow_missing_locks(folder: SweepFolder) -> None:
    """Lets MLflow open the store in this process, also where the file system has no locks."""
    if not _has_locks(folder.path):
        _lock_by_folder(str(folder.mlflow_database))


@functools.cache
def _lock_by_folder(database: str) -> None:
    """MLflow takes the path in its URI for a file's, so SQLite's options cannot be given there."""
    import sqlalchemy

    def with_options(dialect: Any, record: Any, arguments: list[Any], options: dict[str, Any]) -> None:
        if dialect.name == "sqlite" and arguments[0] == database:
            arguments[0], options["uri"] = _lockless_uri(database), True

    sqlalchemy.event.listen(sqlalchemy.Engine, "do_connect", with_options)


def _lockless_uri(database: str) -> str:
    return f"file:{quote(database)}?vfs=unix-dotfile"


def _has_locks(folder: Path) -> bool:
    """Whether SQLite's locks work there. They are not those of `flock`."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EINVAL)
    return True


def connect(database: Path) -> sqlite3.Connection:
    """Any thread may close it."""
    has_locks = _has_locks(database.parent)
    address = database if has_locks else _lockless_uri(str(database))
    return sqlite3.connect(address, timeout=_BUSY_SECONDS, check_same_thread=False, uri=not has_locks)


@contextlib.contextmanager
def _usable_database(folder: SweepFolder) -> Iterator[Path]:
    """The store's database, or a copy of it where it cannot be written or locked."""
    if folder.is_writable() and _has_locks(folder.path):
        yield folder.mlflow_database
        return
    with tempfile.TemporaryDirectory(prefix="sweep-mlflow-") as scratch:
        for attempt in range(_COPY_ATTEMPTS):  # a driver may be writing it
            (place := Path(scratch, str(attempt))).mkdir()
            copy = place / folder.mlflow_database.name
            for ending in ("", "-journal"):
                with contextlib.suppress(FileNotFoundError):
                    shutil.copyfile(f"{folder.mlflow_database}{ending}", f"{copy}{ending}")
            if _is_sound(copy):
                break
            copy.unlink(missing_ok=True)
        yield copy


def has_open_runs(folder: SweepFolder) -> bool:
    """Without importing MLflow, which takes seconds. A store that cannot be used has none."""
    if not folder.mlflow_database.exists():
        return False
    with _usable_database(folder) as database:
        if not _is_sound(database):
            return False
        with contextlib.closing(sqlite3.connect(database)) as connection:
            return bool(connection.execute("SELECT 1 FROM runs WHERE status = 'RUNNING'").fetchone())


@contextlib.contextmanager
def for_server(results: Results, note: Callable[[str], None] = lambda _: None) -> Iterator[Results]:
    """The results with a `tracking_uri` that MLflow's server can open. It may be that of a copy."""
    folder = results.details.folder
    if results.tracking_uri != folder.tracking_uri:
        yield results
        return
    _wait_for_store(folder, note)
    with _usable_database(folder) as database:
        if not (database.exists() and _is_sound(database)):
            cause = f"{folder.shown} has no MLflow store that can be opened"
            raise InputError(Problem(cause, "`sweep run` makes it anew, and trains no finished trial again."))
        follow_move(folder, database)
        yield dataclasses.replace(results, tracking_uri=f"sqlite:///{quote(str(database))}")


def _wait_for_store(folder: SweepFolder, note: Callable[[str], None]) -> None:
    """A run makes the store once Ray is up, and two processes cannot make its tables at once."""
    if folder.is_locked() and not folder.mlflow_runs.exists():
        note("Waiting for the run to make its MLflow store.")
    while folder.is_locked() and not folder.mlflow_runs.exists():
        time.sleep(0.3)


def _is_sound(database: Path) -> bool:
    """MLflow makes its default experiment last, so a store without one was never finished."""
    try:
        with contextlib.closing(connect(database)) as connection:
            is_whole = connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
            return is_whole and bool(connection.execute("SELECT 1 FROM experiments").fetchone())
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_ERROR", "SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return False
        raise  # such as a lock or a full disk
