"""The file of Optuna's journal: reading it past damage, and appending only to what we left there.

Each line is one operation. An operation names its trial by a number, which is only the count of the trials
made before it. So after a lost line that made a trial, Optuna would give each status to the wrong one.
"""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from optuna.storages.journal import BaseJournalBackend, JournalFileBackend

from ..core.durability import flush, replacing
from ..core.errors import InputError, Problem
from ..core.state import TrialState

STUDY_NAME = "sweep"
NUMBER = "number"
"""The user attribute in which a trial states its own number. After damage, only that can be trusted."""

_CREATE_STUDY, _CREATE_TRIAL, _SET_STATE = 0, 4, 6

Operation = dict[str, Any]


class MendedJournal(BaseJournalBackend):
    """Reads the file, up to its end at each `read_on`, and gives the operations that can be trusted.

    A trial whose first line is lost keeps its number, and has no user attribute `definition`.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._is_read = path, False
        self.is_damaged = self._has_study = False
        self._states: list[str] = []
        self._offset, self._last_line = 0, b""

    def read_on(self) -> bool:
        """Has the next reading go on from the last. False if the file is no longer the one that was read."""
        with contextlib.suppress(OSError), self._path.open("rb") as file:
            file.seek(self._offset - len(self._last_line))
            self._is_read = file.read(len(self._last_line)) != self._last_line
        return not self._is_read

    def append_logs(self, logs: list[Operation]) -> None:
        raise PermissionError(f"{self._path} is open for reading")

    def read_logs(self, log_number_from: int) -> Iterator[Operation]:
        if self._is_read:
            return
        self._is_read, states = True, self._states
        for operation in self._operations():
            code = operation["op_code"]
            attributes = operation.get("user_attrs") or operation.get("user_attr") or {}
            if not self._has_study and code != _CREATE_STUDY:
                self.is_damaged = True
                yield _operation(_CREATE_STUDY, study_name=STUDY_NAME, directions=[1])
            self._has_study = True
            if code == _CREATE_TRIAL and self.is_damaged and NUMBER not in attributes:
                continue
            is_new = code == _CREATE_TRIAL
            number = attributes.get(NUMBER, len(states)) if is_new else operation.get("trial_id", -1)
            while len(states) < number + (not is_new):
                self.is_damaged = True
                yield _operation(
                    _CREATE_TRIAL, study_id=0, datetime_start=None, user_attrs={NUMBER: len(states)}
                )
                states.append(TrialState.PENDING)
            states += [TrialState.PENDING] * is_new
            if number >= 0 and "status" in attributes:
                states[number] = attributes["status"]["state"]
            # A trial whose last status is lost is to go on, which Optuna refuses once it has ended.
            if not (code == _SET_STATE and self.is_damaged and not TrialState(states[number]).is_final):
                yield operation

    def _operations(self) -> Iterator[Operation]:
        """An unfinished last line is no damage: its writer is at work, or was killed."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in itertools.takewhile(lambda line: line.endswith(b"\n"), file):
                self._offset, self._last_line = self._offset + len(line), line
                self.is_damaged |= b"\0" in line
                try:
                    operation = json.loads(line.rpartition(b"\0")[2].decode())
                except ValueError:
                    operation = None
                if isinstance(operation, dict) and "op_code" in operation:
                    yield operation
                else:
                    self.is_damaged = True


def _operation(code: int, **fields: Any) -> Operation:
    return {"op_code": code, "worker_id": "mended", **fields}


def is_damaged(path: Path) -> bool:
    journal = MendedJournal(path)
    return path.exists() and (any(journal.is_damaged for _ in journal.read_logs(0)) or journal.is_damaged)


def mend(path: Path) -> None:
    """Replaces the file by what can be trusted of it."""
    with replacing(path) as draft:
        with draft.open("w", encoding="utf-8") as file:
            for operation in MendedJournal(path).read_logs(0):
                print(json.dumps(operation, separators=(",", ":")), file=file)
        flush(draft)
    flush(path.parent)


class _NoLock:
    """The folder's lock admits one writer. Optuna's lock file would outlive a killed one."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class WritableJournal(JournalFileBackend):
    """For the holder of the folder's lock, as `confirm_lock` checks. Optuna flushes each line."""

    def __init__(self, path: Path, confirm_lock: Callable[[], None]) -> None:
        self._confirm_lock = confirm_lock
        with path.open("a+b") as file:  # drops a last line that a killed writer left unfinished
            file.seek(0)
            file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
        lock: Any = _NoLock()
        super().__init__(str(path), lock)
        self._path, self._size = path, path.stat().st_size

    def read_logs(self, log_number_from: int) -> Any:
        self._refuse_changes()
        return super().read_logs(log_number_from)

    def append_logs(self, logs: list[Operation]) -> None:
        self._refuse_changes()
        super().append_logs(logs)
        self._size = self._path.stat().st_size

    def _refuse_changes(self) -> None:
        self._confirm_lock()
        if not (self._path.exists() and self._path.stat().st_size == self._size):
            cause = f"stopped, since {self._path} was changed or deleted while the sweep ran"
            raise InputError(Problem(cause, "Run it again, to go on from what is left."))
