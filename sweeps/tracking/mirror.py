"""Copies the journal to MLflow or a database from a thread of its own, so that training never waits."""

import copy
import dataclasses
import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol

from ..core.quiet import quiet_mlflow
from ..core.secrets.redaction import Redactor
from ..planning.plan import Plan
from ..results import Results
from ..store.folder import SweepFolder
from ..store.journal import StoredTrial
from .artifacts import Uploads
from .local_store import allow_missing_locks, set_aside_if_unusable

_BATCH_SECONDS = 2
_PATIENCE_SECONDS = {"local": 300, "remote": 20}
"""How long the end of a run waits for one write."""
_MAX_FAILED_TRIALS = 3
"""When so many in a row cannot be written, the others are left for the next batch."""

log = logging.getLogger(__name__)


class Writer(Protocol):
    def write(self, trial: StoredTrial, is_closing: bool) -> None:
        """Brings the copy up to date. Writing the same state twice changes nothing."""

    def flush(self) -> None: ...

    def finish(self, results: Results) -> None: ...


class Mirror:
    def __init__(
        self,
        name: str,
        connect: Callable[[], Writer],
        is_remote: bool,
        note: Callable[[str], None],
        confirm_lock: Callable[[], None] = lambda: None,
    ) -> None:
        self._confirm_lock = confirm_lock
        self._name, self._connect, self._note = name, connect, note
        self._patience = _PATIENCE_SECONDS["remote" if is_remote else "local"]
        self._lock = threading.Lock()
        self._changed: dict[str, StoredTrial] = {}
        self._unfinished: dict[str, StoredTrial] = {}
        self._closing = threading.Event()
        self._last: Results | None = None
        self._thread = threading.Thread(target=self._loop, name=f"{name} mirror", daemon=True)
        self._writer: Writer | None = None
        self._error: str | None = None
        self._wrote_at = time.monotonic()
        self._is_given_up = False

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def update(self, trial: StoredTrial) -> None:
        snapshot = dataclasses.replace(trial, status=copy.copy(trial.status))
        with self._lock:
            self._changed[trial.definition.id] = snapshot

    def finish_soon(self, results: Results) -> None:
        """Has the thread write what is left, and end."""
        self._last, self._wrote_at = results, time.monotonic()
        self._closing.set()
        self.start()

    def wait(self, deadline: float) -> None:
        """For as long as the writing moves on. A run that broke off before `finish_soon` does not wait."""
        if not self._closing.is_set():
            self._is_given_up = True
            return
        while self._thread.is_alive() and time.monotonic() < min(
            deadline - 1, self._wrote_at + self._patience
        ):
            self._thread.join(0.05)
        self._is_given_up = True
        if self._error:
            self._note(
                f"{self._name} is behind, and stays so until this is mended: {self._error.rstrip('.')}. The "
                "results are safe. `sweep doctor FILE` checks the stores, and running again copies the rest."
            )
        elif self._thread.is_alive():
            self._note(
                f"{self._name} is behind: it was too slow. The results are safe; run again to copy them."
            )

    def _loop(self) -> None:
        while not self._is_given_up:
            last = self._last
            try:
                if self._write(is_closing=last is not None):
                    self._error = None
                if last and not self._is_given_up:
                    self._connected().finish(last)
            except Exception as error:
                self._fail(error)
            if last:
                return
            self._closing.wait(_BATCH_SECONDS)

    def _connected(self) -> Writer:
        self._confirm_lock()
        self._writer = self._writer or self._connect()
        return self._writer

    def _fail(self, error: Exception) -> None:
        self._writer = None  # the next one looks up how far this one came
        self._error = Redactor()(str(error).strip().partition("\n")[0] or repr(error))[:300]
        if not self._is_given_up:
            log.error("%s could not be written", self._name, exc_info=error)

    def _write(self, is_closing: bool) -> bool:
        """Whether all trials were written. One that is refused goes last, and holds up no other."""
        self._connected()
        with self._lock:
            batch = (self._unfinished if is_closing else {}) | self._changed
        is_whole, in_a_row = True, 0
        for trial_id, trial in batch.items():
            if self._is_given_up or in_a_row == _MAX_FAILED_TRIALS:
                break
            writer = self._connected()
            try:
                writer.write(trial, is_closing)
            except Exception as error:
                self._fail(error)
                is_whole, in_a_row = False, in_a_row + 1
                with self._lock:
                    self._changed[trial_id] = self._changed.pop(trial_id, trial)
                continue
            self._wrote_at, in_a_row = time.monotonic(), 0
            with self._lock:
                self._unfinished[trial_id] = trial
                if trial.status.is_final:
                    del self._unfinished[trial_id]
                if self._changed.get(trial_id) is trial:
                    del self._changed[trial_id]
        self._connected().flush()
        return is_whole


def mirrors_of(plan: Plan, folder: SweepFolder, note: Callable[[str], None]) -> list[Mirror]:
    storage, redact = plan.settings.storage, plan.redactor
    uploads = Uploads()  # they outlive a writer that has failed

    def mlflow() -> Writer:
        quiet_mlflow()
        from .writer import MlflowWriter

        set_aside_if_unusable(folder, note)
        allow_missing_locks(folder)
        return MlflowWriter(folder, storage.tracking, redact, uploads)

    def database() -> Writer:
        from .database import DatabaseWriter

        return DatabaseWriter(folder, storage.study or "")

    mirrors = [Mirror("MLflow", mlflow, storage.tracking is not None, note, folder.lock.confirm)]
    if storage.study is not None:
        mirrors.append(Mirror("The study's database", database, True, note, folder.lock.confirm))
    return mirrors
