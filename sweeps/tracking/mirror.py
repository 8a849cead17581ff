"""Copies the record to MLflow from a thread of its own, so that training never waits for it."""

import copy
import logging
import os
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ..folder import SweepFolder
from ..results import Results
from ..study.record import StoredTrial
from .telemetry import QUIET_MLFLOW

if TYPE_CHECKING:
    from .writer import Writer

_BATCH_SECONDS = 2

log = logging.getLogger(__name__)


class Mirror:
    """Begins with every stored trial, which mends what a crash or a deleted database left out."""

    def __init__(
        self, folder: SweepFolder, stored: Iterable[StoredTrial], note: Callable[[str], None]
    ) -> None:
        self._folder = folder
        self._note = note
        self._lock = threading.Lock()
        self._changed: dict[str, StoredTrial] = {}
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="mlflow-mirror", daemon=True)
        self._writer: Writer | None = None
        for trial in stored:
            self.update(trial)

    def start(self) -> None:
        self._thread.start()

    def update(self, trial: StoredTrial) -> None:
        snapshot = StoredTrial(trial.number, trial.definition, copy.copy(trial.status))
        with self._lock:
            self._changed[trial.definition.id] = snapshot

    def close(self, results: Results) -> None:
        """Writes what is left, and ends the parent run."""
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
        try:
            self._write().finish(results)
        except Exception as error:
            log.exception("MLflow could not be written")
            self._note(f"MLflow is behind ({error}). The results are safe; the next run catches it up.")

    def _loop(self) -> None:
        while not self._closing.is_set():
            try:
                self._write()
            except Exception:
                log.exception("MLflow could not be written; trying again")
            self._closing.wait(_BATCH_SECONDS)

    def _write(self) -> "Writer":
        if self._writer is None:
            os.environ.update(QUIET_MLFLOW)
            from .writer import Writer

            self._writer = Writer(self._folder)
        with self._lock:
            batch = dict(self._changed)
        for trial_id, trial in batch.items():
            self._writer.write(trial)
            with self._lock:
                if self._changed[trial_id] is trial:
                    del self._changed[trial_id]
        self._writer.save_run_ids()
        return self._writer
