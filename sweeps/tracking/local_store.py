"""The MLflow store inside a sweep folder. It is only a mirror, so one that cannot be used is made anew."""

import contextlib
import sqlite3
from collections.abc import Callable
from pathlib import Path

from ..store.folder import SweepFolder, read_json


def set_aside_if_unusable(folder: SweepFolder, note: Callable[[str], None]) -> None:
    if read_json(folder.mlflow_runs).get("home", str(folder.path)) != str(folder.path):
        folder.set_aside(folder.mlflow)  # MLflow stores absolute paths
    elif folder.mlflow_database.exists() and not _is_sound(folder.mlflow_database):
        kept = folder.set_aside(folder.mlflow)
        note(f"{folder.mlflow_database} is damaged, and is made anew. The old one is in {kept}.")
    folder.mlflow.mkdir(exist_ok=True)


def _is_sound(database: Path) -> bool:
    """MLflow makes its default experiment last, so a store without one was never finished."""
    try:
        with contextlib.closing(sqlite3.connect(database)) as connection:
            is_whole = connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
            return is_whole and bool(connection.execute("SELECT 1 FROM experiments").fetchone())
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_ERROR", "SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return False
        raise  # such as a lock or a full disk
