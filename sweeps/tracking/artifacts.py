"""A trial's files on their way to MLflow: redacted, and held back while uploads fail."""

import logging
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from ..core.secrets.redaction import Redactor, decoded, encoded
from ..store.secrets.files import copy_if_secret, hidden_name
from ..store.trial_folder import TrialFolder

_MAX_LOG = 16 * 2**20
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


def stage_artifacts(folder: TrialFolder, own_runs: Iterable[Path], into: Path, redact: Redactor) -> None:
    """Fills a folder with what goes to the trial's run. A file that has no secret is only linked.

    `own_runs` are the artifact folders of the trial's own runs. Of two files with one name, the later counts.
    """
    logs = sorted(folder.path.glob("rank-*.log"))
    files = {file.relative_to(own): file for own in own_runs for file in own.rglob("*")}
    files |= {Path(file.name): file for file in (folder.config, *logs, *folder.artifacts.glob("*"))}
    for name, file in sorted(files.items(), key=lambda pair: pair[1] not in logs):  # a log may name secrets
        if not file.is_file():
            continue
        (target := into / hidden_name(name, redact)).parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)  # a link must never be written through
        if file in logs:
            _copy_end(file, target, redact)
        elif not copy_if_secret(file, target, redact):
            target.symlink_to(file.absolute())


def _copy_end(log: Path, target: Path, redact: Redactor) -> None:
    """It begins with a whole line, since a part of one may begin inside a secret."""
    with log.open("rb") as file:
        start = file.seek(max(0, log.stat().st_size - _MAX_LOG))
        end = file.read(_MAX_LOG)
    first_line = re.match(rb"[^\r\n]{0,65536}[\r\n]?", end) if start else None
    target.write_bytes(encoded(redact(decoded(end[first_line.end() if first_line else 0 :]))))
