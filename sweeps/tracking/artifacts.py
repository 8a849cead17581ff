"""A trial's files as they may leave the sweep folder."""

import shutil
from pathlib import Path

from ..core.redaction import Redactor
from ..store.folder import TrialFolder

_MAX_TEXT = 16 * 2**20
"""Of a longer log, the end goes."""


def copy_artifacts(folder: TrialFolder, into: Path, redact: Redactor) -> None:
    for file in filter(
        Path.is_file, (folder.config, *folder.path.glob("rank-*.log"), *folder.artifacts.glob("*"))
    ):
        size = file.stat().st_size
        if size > _MAX_TEXT and file.parent == folder.artifacts:
            shutil.copy(file, into)
            continue
        with file.open("rb") as opened:
            opened.seek(max(0, size - _MAX_TEXT))
            text = opened.read(_MAX_TEXT).decode(errors="surrogateescape")
        (into / file.name).write_bytes(redact(text).encode(errors="surrogateescape"))
