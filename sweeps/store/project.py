"""Follows a sweep folder that was moved or copied: its identity, and the project that has its code.

The manifest has absolute paths, from where both were at the last run.
"""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ..core.durability import read_json, write_json
from ..core.errors import InputError, Problem
from .folder import SweepFolder
from .manifest import Manifest

T = TypeVar("T")


def find_project(folder: SweepFolder, manifest: Manifest) -> Path:
    """The one that came along with the sweep folder, if one did, and else the one of its last run."""
    recorded = Path(manifest.source.folder)
    name = Path(file).name if (file := manifest.source.file) else None
    if (was_at := manifest.source.dir) is None:  # format 1 may not say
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
    if not (recorded := manifest.source.file):
        return
    owner = find_project(folder, manifest) / Path(recorded).name
    if owner.is_file() and file.parent not in (owner.parent, Path(recorded).parent):
        cause = f"{folder.shown} belongs to another file, {owner}, and this one is {file}"
        fix = (
            "Give this sweep a `name` of its own, or another folder with `--dir`. "
            "If it is a copy of that project, `--on-change keep` takes the folder over."
        )
        raise InputError(Problem(cause, fix))


@dataclass(frozen=True)
class Identity:
    """The uid under which a sweep folder keeps things in stores that sweeps share.

    A copy must not have the same, or it would delete the original's checkpoints and MLflow runs.
    """

    uid: str
    copied_from: str | None = None
    """The uid that it came with, if it is a copy that has not run yet."""


def identity_of(folder: SweepFolder, earlier: Manifest | None) -> Identity:
    """The folder's identity.

    One that was renamed keeps its inode, and one that moved to another disk is taken for a copy.
    """
    known = read_json(folder.identity) or (earlier and {"uid": earlier.uid, "dir": earlier.source.dir})
    if not (known and known["uid"]):
        return Identity(secrets.token_hex(4))
    was_at = known["dir"]
    if was_at in (None, str(folder.path)):
        return Identity(known["uid"])
    if "inode" in known:
        is_copy = known["inode"] != folder.path.stat().st_ino
    else:
        is_copy = read_json(SweepFolder(was_at).manifest).get("uid") == known["uid"]
    return Identity(secrets.token_hex(4), known["uid"]) if is_copy else Identity(known["uid"])


def store_identity(folder: SweepFolder, identity: Identity) -> None:
    known = {"uid": identity.uid, "dir": str(folder.path), "inode": folder.path.stat().st_ino}
    if known != read_json(folder.identity):
        write_json(folder.identity, known)
