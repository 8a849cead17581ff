"""Finds the project of a sweep folder: the folder that has its sweep file and its code.

The manifest has absolute paths, from where both were at the last run. Either may have been moved or copied.
"""

import os
from pathlib import Path
from typing import Any, TypeVar

from ..core.errors import InputError, Problem
from .folder import Manifest, SweepFolder, read_json

T = TypeVar("T")


def find_project(folder: SweepFolder, manifest: Manifest) -> Path:
    """The one that came along with the sweep folder, if one did, and else the one of its last run."""
    recorded = Path(manifest.source["folder"])
    name = Path(file).name if (file := manifest.source.get("file")) else None
    was_at = manifest.source.get("dir") or read_json(folder.mlflow_runs).get("home")  # format 1 has no `dir`
    if was_at is None:
        above = [] if folder.path.is_relative_to(recorded) else folder.path.parents
        return next((parent for parent in above if name and (parent / name).is_file()), recorded)
    beside = Path(os.path.normpath(folder.path / os.path.relpath(recorded, was_at)))
    if name:
        return beside if (beside / name).is_file() else recorded
    was_inside = Path(was_at).is_relative_to(recorded)
    return beside if was_inside and folder.path == beside / Path(was_at).relative_to(recorded) else recorded


def moved(value: T, old: Path, new: Path) -> T:
    """A JSON value, with its paths under `old` put under `new`."""
    result: Any = value
    if isinstance(value, dict):
        result = {name: moved(item, old, new) for name, item in value.items()}
    elif isinstance(value, list):
        result = [moved(item, old, new) for item in value]
    elif isinstance(value, str) and f"{value}/".startswith(f"{old}/"):
        result = f"{new}{value.removeprefix(str(old))}"
    same: T = result
    return same


def refuse_another_project(folder: SweepFolder, manifest: Manifest, file: Path) -> None:
    """Two projects may have like code and so the same trial ids, and yet read other data."""
    if not (recorded := manifest.source.get("file")):
        return
    owner = find_project(folder, manifest) / Path(recorded).name
    if owner.is_file() and file.parent not in (owner.parent, Path(recorded).parent):
        cause = f"{folder.shown} belongs to another file, {owner}, and this one is {file}"
        fix = (
            "Give this sweep a `name` of its own, or another folder with `--dir`. "
            "If it is a copy of that project, `--on-change keep` takes the folder over."
        )
        raise InputError(Problem(cause, fix))
