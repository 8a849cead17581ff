"""Copies the journal to MLflow or a database from a thread of its own, so that training never waits."""

import copy
import dataclasses
import logging
import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import Protocol

from ..core.redaction import Redactor
from ..core.telemetry import IMPATIENT_MLFLOW, QUIET_MLFLOW
from ..file.settings import Storage
from ..results import Results
from ..store.folder import SweepFolder
from ..store.journal import StoredTrial

_BATCH_SECONDS = 2
_PATIENCE_SECONDS = {"local": 300, "remote": 20}
"""How long the end of a run waits for one write."""

Page = Callable[[], str | None]

log = logging.getLogger(__name__)


class Writer(Protocol):
    def write(self, trial: StoredTrial, is_closing: bool) -> None:
        """Brings the copy up to date. Writing the same state twice changes nothing."""

    def flush(self) -> None: ...

    def finish(self, results: Results, page: Page) -> None: ...


class Mirror:
    def __init__(
        self, name: str, connect: Callable[[], Writer], is_remote: bool, note: Callable[[str], None]
    ) -> None:
        self._name, self._connect, self._note = name, connect, note
        self._patience = _PATIENCE_SECONDS["remote" if is_remote else "local"]
        self._lock = threading.Lock()
        self._changed: dict[str, StoredTrial] = {}
        self._unfinished: dict[str, StoredTrial] = {}
        self._closing = threading.Event()
        self._last: tuple[Results, Page] | None = None
        self._thread = threading.Thread(target=self._loop, name=f"{name} mirror", daemon=True)
        self._writer: Writer | None = None
        self._error: str | None = "it did not answer in time"
        self._wrote_at = time.monotonic()
        self._is_given_up = False

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def update(self, trial: StoredTrial) -> None:
        snapshot = dataclasses.replace(trial, status=copy.copy(trial.status))
        with self._lock:
            self._changed[trial.definition.id] = snapshot

    def finish_soon(self, results: Results, page: Page) -> None:
        """Has the thread write what is left, and end."""
        self._last, self._wrote_at = (results, page), time.monotonic()
        self._closing.set()
        self.start()

    def wait(self, deadline: float) -> None:
        """For as long as the writing moves on."""
        while self._thread.is_alive() and time.monotonic() < min(
            deadline - 1, self._wrote_at + self._patience
        ):
            self._thread.join(0.05)
        self._is_given_up = True
        if self._error:
            self._note(
                f"{self._name} is behind ({self._error}). The results are safe; the next run catches it up."
            )

    def _loop(self) -> None:
        while True:
            last = self._last
            try:
                writer = self._write(is_closing=last is not None)
                if last and not self._is_given_up:
                    writer.finish(*last)
                    self._error = None
            except Exception as error:
                self._writer = None  # the next one looks up how far this one came
                self._error = Redactor()(str(error).strip().partition("\n")[0])[:200] if last else self._error
                if not self._is_given_up:
                    log.exception("%s could not be written", self._name)
            if last:
                return
            self._closing.wait(_BATCH_SECONDS)

    def _write(self, is_closing: bool) -> Writer:
        writer = self._writer = self._writer or self._connect()
        with self._lock:
            batch = (self._unfinished if is_closing else {}) | self._changed
        for trial_id, trial in batch.items():
            if self._is_given_up:
                break
            writer.write(trial, is_closing)
            self._wrote_at = time.monotonic()
            with self._lock:
                self._unfinished[trial_id] = trial
                if trial.status.is_final:
                    del self._unfinished[trial_id]
                if self._changed.get(trial_id) is trial:
                    del self._changed[trial_id]
        writer.flush()
        return writer


def mirrors_of(
    storage: Storage, env: Mapping[str, str], folder: SweepFolder, note: Callable[[str], None]
) -> list[Mirror]:
    def mlflow() -> Writer:
        os.environ.update(
            {name: os.environ.get(name, value) for name, value in IMPATIENT_MLFLOW.items()} | QUIET_MLFLOW
        )
        from .writer import MlflowWriter

        return MlflowWriter(folder, storage.tracking, Redactor(env))

    def database() -> Writer:
        from .database import DatabaseWriter

        return DatabaseWriter(folder, storage.study or "")

    mirrors = [Mirror("MLflow", mlflow, storage.tracking is not None, note)]
    return mirrors + [Mirror("The study's database", database, True, note)] * (storage.study is not None)
