"""Seeds a rank's generators, and on a warm rank undoes what the last trial did to its process."""

import contextlib
import gc
import io
import logging
import os
import random
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
import wrapt


class RankState:
    """Make one for the process, and call `remember` once the trainable is loaded."""

    def __init__(self) -> None:
        self.trial_seed = 0
        self._handlers: list[tuple[logging.Logger, logging.Handler]] = []
        self._replaced_streams: list[io.IOBase] = []
        """Such as `TextIOWrapper(sys.stdout.buffer)`. Collecting one would close what it wraps."""
        self.remember()
        wrapt.register_post_import_hook(lambda module: module.seed(self.trial_seed), "numpy.random")
        wrapt.register_post_import_hook(lambda torch: torch.manual_seed(self.trial_seed), "torch")
        wrapt.wrap_function_wrapper(logging.Logger, "addHandler", self._add_handler)

    def remember(self) -> None:
        self._cwd, self._environ, self._streams = Path.cwd(), dict(os.environ), (sys.stdout, sys.stderr)

    def seed(self) -> None:
        """Seeds the global generators, also those of libraries that are imported later."""
        random.seed(self.trial_seed)
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed(self.trial_seed)
        if "torch" in sys.modules:
            sys.modules["torch"].manual_seed(self.trial_seed)

    @contextlib.contextmanager
    def trial(self) -> Iterator[None]:
        os.chdir(self._cwd)
        for name in os.environ.keys() - self._environ.keys():
            del os.environ[name]
        os.environ.update(self._environ)
        self.seed()
        self._handlers.clear()
        try:
            yield
        finally:
            self._remove_handlers()
            self._restore_streams()

    def _add_handler(self, add: Any, logger: logging.Logger, arguments: Any, keywords: Any) -> None:
        """A handler that a module adds while it is imported stays, since nothing would add it again."""
        before = list(logger.handlers)
        add(*arguments, **keywords)
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
        if "<frozen importlib._bootstrap>" not in files:
            self._handlers += [(logger, one) for one in logger.handlers if one not in before]

    def _remove_handlers(self) -> None:
        while self._handlers:
            logger, handler = self._handlers.pop()
            logger.removeHandler(handler)
            _flush(handler)

    def _restore_streams(self) -> None:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.IOBase) and stream not in self._streams:
                self._replaced_streams.append(stream)
            _flush(stream)
        sys.stdout, sys.stderr = self._streams
        self.flush()

    def flush(self) -> None:
        for stream in self._streams:
            _flush(stream)

    def is_reusable(self, trial_dir: Path, log: Path) -> bool:
        """Not if its output was closed, or a later trial could write into a file of this one."""
        try:
            for stream in self._streams:
                stream.write("")
        except Exception:
            return False
        if _writes_into(trial_dir, log):
            gc.collect()
            return not _writes_into(trial_dir, log)
        return True


def _writes_into(folder: Path, log: Path) -> bool:
    folder, log = folder.resolve(), log.resolve()
    written = (Path(one.path) for one in psutil.Process().open_files() if getattr(one, "mode", "") != "r")
    return any(file != log and file.is_relative_to(folder) for file in written)


def _flush(stream: Any) -> None:
    with contextlib.suppress(Exception):  # it is the user's object, and may be closed or have no such method
        stream.flush()
