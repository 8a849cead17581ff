"""Logs each path that this process is about to write, so that the driver can tell its output from an edit.

Python imports this file at its start, since sweep puts its folder on `PYTHONPATH`. It runs on the user's
interpreter, changes nothing that the program does, and then runs the `sitecustomize` that it hides.
"""

# ruff: noqa: PTH100, PTH112, PTH120 - importing pathlib would slow the start of every process

import os
import sys

VARIABLE = "SWEEP_WRITE_LOG"

_WRITES = os.O_WRONLY | os.O_RDWR
_PATHS_OF = {
    "open": ((0, None),),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.rename": ((0, 2), (1, 3)),
    "os.link": ((1, 3),),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "shutil.rmtree": ((0, None),),
    "sqlite3.connect": ((0, None),),
}
"""By audit event: the place of each path among its arguments, and of the folder that it may start from."""

_logged: "set[str]" = set()
_unwrapped = {"torch": ("save", "f"), "safetensors": ("serialize_file", "filename")}
"""By module: a function whose compiled code raises no event, and its second argument, which is the file."""


def _log(written: object) -> None:
    log = os.environ.get(VARIABLE)
    if not (log and isinstance(written, (str, bytes, os.PathLike))):
        return
    path = os.path.abspath(os.fsdecode(written))
    if path in _logged or os.path.dirname(path) in _logged or "__pycache__" in path:
        return
    _logged.add(path)
    real = os.path.realpath(path)
    if not real.startswith((os.path.dirname(log) + "/trials/", "/dev/null", "/proc/")):
        descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, os.fsencode(real) + b"\0")
        finally:
            os.close(descriptor)


def _wrap(module: str) -> None:
    """Does nothing until the module has defined its function."""
    name, keyword = _unwrapped.get(module, ("", ""))
    save = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if save is None or not _unwrapped.pop(module, None):
        return

    def logged(*args: object, **kwargs: object) -> object:
        _audit("os.truncate", (*args[1:2], kwargs.get(keyword)))
        return save(*args, **kwargs)

    sys.modules["functools"].update_wrapper(logged, save)
    for home in (module, save.__module__):  # pickle looks for it in the second
        setattr(sys.modules[home], name, logged)


def _audit(event: str, args: "tuple[object, ...]") -> None:
    if event not in _PATHS_OF:
        return
    try:
        if event == "open" and not (isinstance(args[2], int) and args[2] & _WRITES):
            for module in list(_unwrapped):  # further modules are read before anything can call it
                _wrap(module)
        elif not (event in ("open", "os.mkdir") and os.path.isdir(args[0])):  # type: ignore[arg-type]
            for place, start in _PATHS_OF[event]:
                if start is None or args[start] in (-1, None):
                    _log(args[place])
    except Exception:  # it would be raised in the user's own call
        return


if __name__ == "sitecustomize":
    if VARIABLE in os.environ and hasattr(sys, "addaudithook"):
        sys.addaudithook(_audit)
    _own = sys.modules.pop(__name__)
    sys.path[:] = [one for one in sys.path if one != os.path.dirname(__file__)]
    try:
        if __import__("importlib.util").util.find_spec(__name__):
            __import__(__name__)
    finally:
        sys.modules.setdefault(__name__, _own)
