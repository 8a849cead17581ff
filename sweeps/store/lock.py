"""The lock that gives a sweep folder one writer, on any file system.

`flock` may hold for all hosts, for one host, or not exist, and no process can tell the first two apart. So
the lock file also names its holder, who touches it as a heartbeat. A holder on this host is looked up among
its processes. One on another host counts as alive until its heartbeat has stopped.
"""

import contextlib
import enum
import errno
import fcntl
import functools
import itertools
import json
import os
import re
import secrets
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError, Problem

MARK = re.compile(rb"\A(?:\0*\Z|process \d+ on )")
"""How a lock file of ours begins."""

_BEAT_SECONDS = 1.0
_STALE_SECONDS = 60.0
"""A holder on another host that has not touched the file for so long is taken for dead."""
_WRITER_WATCH_SECONDS, _READER_WATCH_SECONDS = 12.0, 3.0
"""How long a heartbeat that looks stale is watched, since it may have been stamped by another clock."""
_PATIENCE_SECONDS = 300.0
"""How long a living holder is waited for, where it is known to end soon."""
_RACE_SECONDS = 0.5
"""A reader, or a rival that starts at the same instant, is out of the way after this."""
_ABANDONED_SECONDS = 5.0
_POLL_SECONDS = 0.1

_own_tokens: set[str] = set()
"""Those of the locks that this process holds."""


class _Life(enum.Enum):
    ALIVE = enum.auto()
    DEAD = enum.auto()
    UNKNOWN = enum.auto()


@dataclass(frozen=True)
class _Holder:
    """What the lock file says. Its first line has the process and the host, and its second the details."""

    pid: int
    host: str
    touched_ns: int
    token: str = ""
    boot: str = ""
    pid_namespace: str = ""
    has_flock: bool = False
    is_brief: bool = False

    def __str__(self) -> str:
        return f"process {self.pid} on {self.host}"

    @property
    def age(self) -> float:
        """The seconds since its heartbeat, if the clocks agree."""
        return time.time() - self.touched_ns / 1e9


class _Watch:
    """Follows a holder's heartbeat on our own clock."""

    def __init__(self) -> None:
        self._last: _Holder | None = None
        self._changed_at, self._has_beaten = time.monotonic(), False
        self._blocked_at: float | None = None

    def see(self, holder: _Holder | None) -> None:
        if holder != self._last:
            self._has_beaten = bool(holder and self._last and holder.token == self._last.token)
            self._blocked_at = self._blocked_at if self._has_beaten else None
            self._last, self._changed_at = holder, time.monotonic()

    def life(self, holder: _Holder) -> _Life:
        silence = time.monotonic() - self._changed_at
        if silence >= _WRITER_WATCH_SECONDS and max(silence, holder.age) >= _STALE_SECONDS:
            return _Life.DEAD
        return _Life.ALIVE if self._has_beaten else _Life.UNKNOWN

    def seconds_blocked(self) -> float:
        """Since this was first asked of the present holder."""
        self._blocked_at = self._blocked_at or time.monotonic()
        return time.monotonic() - self._blocked_at


class FolderLock:
    """The lock `file` of the folder that messages name as `shown`."""

    def __init__(self, file: Path, shown: Path) -> None:
        self.file, self._shown = file, shown
        self._descriptor = -1
        self._record = ""
        self.token = ""
        """Tells our record from any other, while we hold the lock."""
        self._loss: InputError | None = None
        self._confirming = threading.Lock()

    @contextlib.contextmanager
    def held(self, note: Callable[[str], None], is_brief: bool) -> Iterator[None]:
        """Takes the lock. Raises InputError if it has a living holder, and OSError if it cannot be written.

        A holder that `is_brief` runs no sweep, and others wait for it where they would be refused.
        """
        self._acquire(note, is_brief)
        is_over = threading.Event()
        heartbeat = threading.Thread(target=self._beat, args=(is_over,), name="heartbeat", daemon=True)
        try:
            heartbeat.start()
            yield
        finally:
            is_over.set()
            with contextlib.suppress(InputError, OSError):
                self.confirm()
                os.ftruncate(self._descriptor, 0)
            with self._confirming:
                _own_tokens.discard(self.token)
                self.token = ""
                os.close(self._descriptor)

    def confirm(self) -> None:
        """Raises InputError if we took the lock and have lost it. A holder asks before it writes."""
        with self._confirming, contextlib.suppress(OSError):  # a file that cannot be read shows no loss
            if self.token and not self._loss:
                if not self.file.exists():
                    self._restore()
                if other := successor(self.file, self.token):
                    cause = f"stopped, since {other} has taken over {self._shown}"
                    fix = (
                        f"That happens when a run is suspended or cut off for {_STALE_SECONDS:g} s. "
                        "`sweep results` shows how the sweep stands."
                    )
                    self._loss = InputError(Problem(cause, fix))
        if self._loss:
            raise InputError(*self._loss.problems)

    def has_driver(self) -> bool:
        """Whether a sweep is running in the folder. It writes nothing."""
        holder = None
        with contextlib.suppress(OSError):
            holder = _read(self.file)
        if holder and holder.is_brief:
            return False
        life = self._life_of(holder)
        if holder and life is _Life.UNKNOWN:
            return abs(holder.age) < _STALE_SECONDS or _beats_again(self.file, holder)
        return life is _Life.ALIVE

    def is_surely_free(self) -> bool:
        """False also for a silent holder on another host, which may only be suspended."""
        return self._life_of(self._readable_holder()) is _Life.DEAD

    def _acquire(self, note: Callable[[str], None], is_brief: bool) -> None:
        is_requeued = os.environ.get("SLURM_RESTART_COUNT", "0") != "0"  # its last start may yet be ending
        began, is_noted, watch = time.monotonic(), False, _Watch()
        while True:
            watch.see(holder := self._readable_holder())
            life = self._life_of(holder)
            if holder and life is _Life.UNKNOWN:
                # A record with no details does not say how often its holder beats, so its age decides.
                is_fresh = not (holder.token or is_requeued) and abs(holder.age) < _STALE_SECONDS
                life = _Life.ALIVE if is_fresh else watch.life(holder)
            if life is _Life.DEAD and self._claim(holder, is_brief):
                return
            ends_soon = is_requeued or bool(holder and holder.is_brief)
            patience = _PATIENCE_SECONDS if ends_soon else _RACE_SECONDS
            if life is not _Life.UNKNOWN and watch.seconds_blocked() >= patience:
                cause = f"{self._shown} is in use by {holder or 'another run'}"
                raise InputError(Problem(cause, "Wait for it to end, or choose another folder with `--dir`."))
            if holder and not is_noted and time.monotonic() - began > _READER_WATCH_SECONDS:
                note(_waiting_note(self._shown, holder, life))
                is_noted = True
            time.sleep(_POLL_SECONDS)

    def _readable_holder(self) -> _Holder | None:
        """On SMB, a file under another's `flock` cannot be read. Then that lock tells."""
        with contextlib.suppress(PermissionError):
            return _read(self.file)
        return None

    def _life_of(self, holder: _Holder | None) -> _Life:
        """As far as it is known without the heartbeat."""
        try:
            with self.file.open("rb") as file:
                is_free = _flock(file.fileno(), fcntl.LOCK_SH)
        except OSError:
            is_free = None
        if is_free is False:
            return _Life.ALIVE
        if holder is None:
            return _Life.DEAD
        boot, pid_namespace = _kernel()
        if holder.host != socket.gethostname() or holder.boot not in ("", boot):
            return _Life.UNKNOWN
        life = _life_here(holder, self.file) if holder.pid_namespace in ("", pid_namespace) else _Life.UNKNOWN
        return _Life.DEAD if life is _Life.UNKNOWN and is_free and holder.has_flock else life

    def _claim(self, dead: _Holder | None, is_brief: bool) -> bool:
        """Writes our record in place of that one. False if another process was quicker."""
        with contextlib.ExitStack() as unless_ours:
            descriptor = os.open(self.file, os.O_RDWR | os.O_CREAT, 0o666)
            unless_ours.callback(os.close, descriptor)
            with _turn(self.file):
                if _read(self.file) != dead or (has_flock := _flock(descriptor, fcntl.LOCK_EX)) is False:
                    return False
                token, (boot, pid_namespace) = secrets.token_hex(8), _kernel()
                details = {"token": token, "boot": boot, "pid_namespace": pid_namespace}
                flags = {"has_flock": bool(has_flock), "is_brief": is_brief}
                name = f"process {os.getpid()} on {socket.gethostname()}"
                self._record = f"{name}\n{json.dumps(details | flags)}"
                _own_tokens.add(token)
                unless_ours.callback(_own_tokens.discard, token)
                _write(descriptor, self._record)
            unless_ours.pop_all()
        self._descriptor, self.token, self._loss = descriptor, token, None
        return True

    def _restore(self) -> None:
        """Makes a lock file again that was deleted under its holder, unless another process has."""
        with _turn(self.file), contextlib.suppress(FileExistsError):
            descriptor = os.open(self.file, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
            os.close(self._descriptor)
            self._descriptor = descriptor
            _flock(descriptor, fcntl.LOCK_EX)
            _write(descriptor, self._record)

    def _beat(self, is_over: threading.Event) -> None:
        with contextlib.suppress(InputError):
            while not is_over.wait(_BEAT_SECONDS):
                self.confirm()
                with contextlib.suppress(OSError):
                    os.utime(self.file)


def successor(file: Path, token: str) -> str | None:
    """Who has taken the lock from the holder of this token, if anyone has. Raises OSError."""
    if not file.exists() or ((holder := _read(file)) and holder.token == token):
        return None
    return str(holder or "another run")


def has_flock(folder: Path) -> bool:
    """Whether the file system of this writable folder has `flock`, for one host at least."""
    with tempfile.NamedTemporaryFile(dir=folder, prefix=".lock-") as file:
        return bool(_flock(file.fileno(), fcntl.LOCK_EX))


def _waiting_note(folder: Path, holder: _Holder, life: _Life) -> str:
    if life is not _Life.UNKNOWN:
        return f"Waiting for {holder} to let go of {folder}."
    return (
        f"{folder} was last used by {holder}, which gives no sign of life. "
        f"This goes on within {_STALE_SECONDS:g} s, if it stays silent."
    )


def _read(file: Path) -> _Holder | None:
    """None if the file names nobody. It is opened each time, which gets past an NFS client's cache."""
    try:
        with file.open(encoding="utf-8", errors="replace") as opened:
            text, touched_ns = opened.read(4096), os.fstat(opened.fileno()).st_mtime_ns
    except FileNotFoundError:
        return None
    if not (found := re.match(r"process (\d{1,9}) on (.+)\n?(.*)", text)):
        return None
    try:
        return _Holder(int(found[1]), found[2], touched_ns, **json.loads(found[3]))
    except (ValueError, TypeError):
        return _Holder(int(found[1]), found[2], touched_ns)


def _write(descriptor: int, record: str) -> None:
    """Over the old record, so that the file never looks free in between."""
    os.ftruncate(descriptor, os.pwrite(descriptor, f"{record}\n".encode(), 0))
    try:
        os.fsync(descriptor)  # other hosts see it only then
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise


def _flock(descriptor: int, kind: int) -> bool | None:
    """Whether it was granted, or None where the file system has no locks."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        return False if error.errno in (errno.EAGAIN, errno.EACCES) else None
    return True


@contextlib.contextmanager
def _turn(file: Path) -> Iterator[None]:
    """Lets one process at a time look at the lock file and write it, by `mkdir`, which needs no locks.

    The folder of a process that was killed in its turn is passed over, and removed by the next to have one.
    """
    turns: list[Path] = []
    for number in itertools.count():
        turns.append(file.with_name(f".{file.name}.{number}"))
        if _make_within(turns[-1], _ABANDONED_SECONDS):
            break
    try:
        yield
    finally:
        for turn in turns:
            with contextlib.suppress(OSError):
                turn.rmdir()


def _make_within(folder: Path, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            return True
        time.sleep(_POLL_SECONDS / 10)
    return False


def _kernel() -> tuple[str, str]:
    """The ids of this boot and of our process namespace. Two machines or containers may share a host name."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return boot, str(Path("/proc/self/ns/pid").readlink())
    except OSError:
        return "", ""


def _life_here(holder: _Holder, file: Path) -> _Life:
    """A holder keeps the file open, unlike a later process with its id, or that of a copy's original."""
    if holder.pid == os.getpid():
        return _Life.ALIVE if holder.token in _own_tokens and _has_open(holder.pid, file) else _Life.DEAD
    try:
        os.kill(holder.pid, 0)
        return _Life.ALIVE if _has_open(holder.pid, file) else _Life.DEAD
    except ProcessLookupError:
        return _Life.DEAD
    except OSError:  # it is another user's
        return _Life.UNKNOWN


def _has_open(pid: int, file: Path) -> bool:
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if descriptor.readlink().name == file.name and descriptor.samefile(file):
                return True
    return False


@functools.lru_cache
def _beats_again(file: Path, holder: _Holder) -> bool:
    deadline = time.monotonic() + _READER_WATCH_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        with contextlib.suppress(OSError):
            if (now := _read(file)) != holder:
                return now is not None
    return False
