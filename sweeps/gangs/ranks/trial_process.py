"""Gives each trial of a user's function a new process, forked from a rank that has run none of their code."""

import contextlib
import gc
import os
import pickle
import signal
import sys
import tempfile
import threading
import traceback
from multiprocessing.connection import Connection
from typing import IO, Any, NoReturn

from ...core import signals
from ...core.messages import Ended
from ...own import own_program
from .. import subreaper
from ..rank_messages import Start
from . import python_internals
from .preloading import ImportRecorder, Preload
from .rank import Rank

_EXIT_SECONDS = 60
"""How long a trial's threads and exit handlers may take once its function is over."""


class ForkingRank:
    """Runs each trial in a child, which talks to the coordinator until its function is over."""

    def __init__(self, coordinator: "Connection[Any, Any]", rank: Rank) -> None:
        self._coordinator, self._rank, self._environ = coordinator, rank, dict(os.environ)
        self._preload: Preload | None = None
        self._has_preloaded = self._is_spoilt = False
        """It is spoilt if the imports failed here, or opened a device. Trials then start from nothing."""
        subreaper.adopt_orphans()

    def run(self, start: Start) -> Ended:
        if self._preload and not self._has_preloaded:
            self._import_libraries(self._preload)
        gc.freeze()  # or each child's collector would copy the pages that it walks
        with tempfile.TemporaryFile() as outcome:
            if (child := os.fork()) == 0:
                try:
                    self._run_in_child(start, outcome)
                except BaseException:
                    traceback.print_exc()
                finally:
                    os._exit(1)
            signal.signal(signal.SIGUSR1, lambda number, _: os.kill(child, number))
            status = subreaper.wait_for(child)
            signal.signal(signal.SIGUSR1, lambda *_: None)
            outcome.seek(0)
            if status or not (written := outcome.read()):
                subreaper.end_as(status)
        result: tuple[Ended, Preload | None] = pickle.loads(written)
        self._preload = self._preload or result[1]
        return result[0]

    def _import_libraries(self, preload: Preload) -> None:
        """What they print has been seen in the first trial's log."""
        self._has_preloaded = True
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 1)
            os.dup2(nowhere.fileno(), 2)
        try:
            self._is_spoilt = not preload.apply()
        except Exception:
            self._is_spoilt = True
        self._rank.end_imports()

    def _run_in_child(self, start: Start, outcome: IO[bytes]) -> NoReturn:
        python_internals.leave_finalizers_to_the_parent()
        rank = self._rank
        rank.begin(start)
        if self._is_spoilt:
            self._start_anew(start, outcome)
        if self._preload is None:
            recorder = ImportRecorder(rank.state.seed)
            with python_internals.imports_through(recorder.record):
                ended = rank.run(start, on_loaded=recorder.note_loaded)
            _exit(self._coordinator, ended, recorder.result(), outcome)

        def check_preload(function: object) -> None:
            if self._preload and not self._preload.still_holds():
                self._start_anew(start, outcome)

        _exit(self._coordinator, rank.run(start, on_loaded=check_preload), None, outcome)

    def _start_anew(self, start: Start, outcome: IO[bytes]) -> NoReturn:
        """This process becomes one that has imported nothing, and runs the trial there."""
        pickle.dump(start, outcome)
        outcome.flush()
        descriptors = (self._coordinator.fileno(), outcome.fileno())
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        os.chdir(f"/proc/{os.getppid()}/cwd")
        os.execve(sys.executable, own_program(__name__, *map(str, descriptors)), self._environ)


def serve() -> NoReturn:
    """Runs the one trial of `ForkingRank._start_anew`."""
    descriptors = int(sys.argv.pop(1)), int(sys.argv.pop(1))
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    coordinator, outcome = Connection(descriptors[0]), os.fdopen(descriptors[1], "r+b")
    outcome.seek(0)
    start = pickle.load(outcome)
    outcome.seek(0)
    outcome.truncate()
    signals.leave_to_the_driver()
    rank = Rank(coordinator)
    rank.begin(start)
    _exit(coordinator, rank.run(start), None, outcome)


def _exit(
    coordinator: "Connection[Any, Any]", ended: Ended, recorded: Preload | None, outcome: IO[bytes]
) -> NoReturn:
    """An error is sent at once, before the other ranks fail of it. The coordinator then ends them all."""

    def leave() -> NoReturn:
        os.write(outcome.fileno(), pickle.dumps((ended, recorded)))
        os._exit(0)

    if ended.error:
        coordinator.send(ended)
    timer = threading.Timer(_EXIT_SECONDS, leave)
    timer.daemon = True
    timer.start()
    with contextlib.suppress(BaseException):
        python_internals.shut_down()
    if ended.error:
        threading.Event().wait()
    leave()
