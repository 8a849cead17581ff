"""The uid of a sweep folder, under which it keeps things in stores that sweeps share.

A copy of the folder must not have the same, or it would delete the original's checkpoints and MLflow runs.
"""

import secrets
from dataclasses import dataclass

from .folder import Manifest, SweepFolder, read_json, write_json


@dataclass(frozen=True)
class Identity:
    uid: str
    copied_from: str | None = None
    """The uid that it came with, if it is a copy that has not run yet."""


def identity_of(folder: SweepFolder, earlier: Manifest | None) -> Identity:
    """A folder that was renamed keeps its inode. One that moved to another disk is taken for a copy."""
    known = read_json(folder.identity) or (earlier and {"uid": earlier.uid, "dir": earlier.source.get("dir")})
    if not (known and known["uid"]):
        return Identity(secrets.token_hex(4))
    was_at = known["dir"] or read_json(folder.mlflow_runs).get("home")  # format 1 has no `dir`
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
