"""The layout of a sweep folder on disk. docs/sweep-folder.md describes it."""

import contextlib
import errno
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import quote

from ..core.durability import unused, write_json
from ..core.errors import InputError, Problem
from .lock import MARK as LOCK_MARK
from .lock import FolderLock
from .manifest import FORMAT, Manifest
from .migrations import upgraded_manifest
from .ownership import has_mark, is_vacant
from .trial_folder import TrialFolder

_WHOLE_SWEEP = "sweep"
_REQUEST = re.compile(rf"{_WHOLE_SWEEP}|[0-9a-f]{{12}}")
_MANIFEST_MARK = re.compile(rb'\A{\s*"name": .*\s*"profile": .*\s*"objective": ')
_JOURNAL_MARK = re.compile(rb'"study_name":"sweep"|"user_attrs":{"definition":')


class DamagedManifest(InputError):
    def __init__(self, folder: "SweepFolder") -> None:
        fix = "Run the sweep again, which writes it anew and keeps the trials."
        super().__init__(Problem(f"{folder.manifest} is damaged or gone", fix))


class SweepFolder:
    """The paths in a sweep folder, with its manifest, its lock and the requests to its driver."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.shown = Path(path).expanduser()
        self.path = self.shown.resolve()
        self.manifest = self.path / "sweep.json"
        self.identity = self.path / "sweep.id"
        self.journal = self.path / "study.journal"
        self.trials = self.path / "trials"
        self.superseded = self.path / "superseded"
        self.added = self.path / "added"
        self.cache = self.path / "cache"
        self.mlflow = self.path / "mlflow"
        self.mlflow_database = self.mlflow / "mlflow.db"
        self.mlflow_runs = self.mlflow / "runs.json"
        self.tune = self.path / "tune"
        self.driver_log = self.path / "driver.log"
        self.setup_log = self.path / "setup.log"
        self.watched = self.path / "watched.json"
        self.write_log = self.path / "writes.log"
        self.activity = self.path / "activity.json"
        self.slurm_job = self.path / "slurm.json"
        self.confirmation = self.path / "confirm"
        self.verdict = self.confirmation / "verdict.json"
        self.evaluations = self.path / "evaluations"
        self._requests = self.path / "requests"
        self._lock_file = self.path / "sweep.lock"
        self.lock = FolderLock(self._lock_file, self.shown)

    @property
    def tracking_uri(self) -> str:
        return f"sqlite:///{quote(str(self.mlflow_database))}"

    def trial(self, trial_id: str) -> TrialFolder:
        return TrialFolder(self.trials / trial_id)

    def set_aside(self, path: Path, name: str = "") -> Path:
        """Moves a file or folder under `superseded/`, and returns where it is now."""
        self.lock.confirm()
        self.superseded.mkdir(exist_ok=True)
        return Path(shutil.move(path, unused(self.superseded / (name or path.name))))

    def read_manifest(self) -> Manifest | None:
        """None when no sweep has run here."""
        try:
            stored = json.loads(self.manifest.read_bytes())
            if stored["format"] <= FORMAT:
                return Manifest.from_json(upgraded_manifest(stored, self.mlflow_runs))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"{self.manifest} is not the manifest of a sweep ({error})"
            if self.is_ours() and not isinstance(error, OSError):
                raise DamagedManifest(self) from None
            raise InputError(Problem(cause, "Restore it, or choose another folder.")) from None
        cause = f"{self.shown} has format {stored['format']}, and this version of sweep reads up to {FORMAT}"
        raise InputError(Problem(cause, "Upgrade sweep-orchestrator."))

    def last_manifest(self) -> Manifest | None:
        """For a run, which can do without a damaged one."""
        try:
            return self.read_manifest()
        except DamagedManifest:
            return None

    def write_manifest(self, manifest: Manifest) -> None:
        self.lock.confirm()
        write_json(self.manifest, manifest.to_json())

    @contextlib.contextmanager
    def locked(self, note: Callable[[str], None] = lambda _: None, is_brief: bool = False) -> Iterator[None]:
        """Makes the caller the folder's only writer. Raises InputError.

        `note` is told of a long wait. A caller that runs no sweep `is_brief`, and others wait for it.
        """
        with contextlib.ExitStack() as stack:
            with self.writing("Choose another with `--dir`."):
                self._refuse_foreign_files()
                self.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(self.lock.held(note, is_brief))
                self.take_requests()  # they were meant for an earlier run
            yield

    @contextlib.contextmanager
    def writing(self, fix: str = "") -> Iterator[None]:
        """Raises an OSError as an InputError that says why the folder cannot be written."""
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                fix = "Free some space."
            elif os.path.exists(self.manifest) or not fix:  # noqa: PTH110 - never raises
                fix = "Make it writable, or copy it to a place that is, and use the copy."
            cause = f"the sweep folder {self.shown} cannot be written: {error.strerror}"
            raise InputError(Problem(cause, fix)) from None

    def is_writable(self) -> bool:
        return os.access(self.path, os.W_OK)

    def require_writable(self) -> None:
        """Raises InputError. It tries, which gives the system's own reason."""
        with self.writing():
            tempfile.TemporaryFile(dir=self.path).close()

    def request_stop(self, trial_id: str | None) -> None:
        """Asks the running driver to stop a trial, or with None the whole sweep."""
        with self.writing():
            self._requests.mkdir(exist_ok=True)
            (self._requests / (trial_id or _WHOLE_SWEEP)).touch()

    def take_requests(self) -> list[str | None]:
        requests = [
            one for one in self._requests.glob("*") if _REQUEST.fullmatch(one.name) and is_vacant(one)
        ]
        for request in requests:
            request.unlink(missing_ok=True)
        return [None if request.name == _WHOLE_SWEEP else request.name for request in requests]

    def last_profile(self) -> str | None:
        manifest = self.last_manifest()
        return manifest.profile if manifest else None

    def is_locked(self) -> bool:
        """Whether its sweep is running, on this host or another."""
        return self.lock.has_driver()

    @property
    def entries(self) -> list[Path]:
        """All that a sweep writes directly into its folder."""
        paths = (one for one in vars(self).values() if isinstance(one, Path))
        return [path for path in paths if path.parent == self.path != path]

    def is_ours(self) -> bool:
        """Whether a sweep has used it. Each of three files shows that, since any may be damaged."""
        marks = {self._lock_file: LOCK_MARK, self.manifest: _MANIFEST_MARK, self.journal: _JOURNAL_MARK}
        return any(has_mark(path, mark) for path, mark in marks.items())

    def _refuse_foreign_files(self) -> None:
        clashes = [path.name for path in self.entries if not is_vacant(path)]
        if clashes and not self.is_ours():  # in this order, since a rival run may be making them just now
            cause = f"{self.shown} is no sweep folder, and already holds {', '.join(clashes)}"
            raise InputError(Problem(cause, "Choose a new folder with `--dir`."))
