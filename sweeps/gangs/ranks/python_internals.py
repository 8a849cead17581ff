"""The private parts of CPython that a trial's forked process needs: to watch imports, and to end quickly."""

import atexit
import contextlib
import functools
import gc
import importlib
import io
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any


@contextlib.contextmanager
def imports_through(wrapper: Callable[[str, Callable[[], Any]], Any]) -> Iterator[None]:
    """Each module that is not loaded yet is loaded by `wrapper(name, load)`.

    A finder would hear only of an import's start, and `__import__` not of `importlib.import_module`.
    """
    machinery: Any = importlib._bootstrap
    original = machinery._find_and_load

    def find_and_load(name: str, *more: Any) -> Any:
        load = functools.partial(original, name, *more)
        return load() if name in sys.modules else wrapper(name, load)

    machinery._find_and_load = find_and_load
    try:
        yield
    finally:
        machinery._find_and_load = original


def leave_finalizers_to_the_parent() -> None:
    """After a fork. Or this process would delete the temporary folders that libraries made at import."""
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False


def shut_down() -> None:
    """Does what Python does at its exit, but for freeing each object, which takes a second with torch."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    files = [one for one in gc.get_objects() if issubclass(type(one), io.IOBase)]
    formats = [one for one in files if type(one).__module__ in ("gzip", "bz2", "lzma")]
    for group, method in ((files, "flush"), (formats, "close"), (files, "flush")):
        for file in group:
            with contextlib.suppress(Exception):  # it is closed, or only read
                getattr(file, method)()
