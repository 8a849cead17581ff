"""A trial's files on their way to MLflow: redacted, and held back while uploads fail."""

import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from ..core.redaction import Redactor
from ..store.trial_folder import TrialFolder

_MAX_TEXT = 16 * 2**20
"""Of a longer log, the end goes."""
_RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class Uploads:
    """MLflow keeps files apart from metrics, often in S3. So an upload that fails holds up nothing else."""

    def __init__(self) -> None:
        self._waiting: dict[str, Callable[[], object]] = {}
        self._retry_at = 0.0

    def send(self, name: str, upload: Callable[[], object]) -> None:
        """Takes the place of one of that name which still waits."""
        self._waiting[name] = upload
        if time.monotonic() >= self._retry_at:
            try:
                self.send_waiting()
            except OSError:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                log.exception("an upload to MLflow failed")

    def send_waiting(self) -> None:
        """Tries the latest first. Raises OSError."""
        for name, upload in reversed(list(self._waiting.items())):
            try:
                upload()
            except Exception as error:
                raise OSError(f"it has the metrics, but files cannot be uploaded: {error}") from error
            del self._waiting[name]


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
