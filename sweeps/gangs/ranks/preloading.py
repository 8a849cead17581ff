"""Finds the installed libraries that a rank may import once, before it forks a process for each trial.

The rank's first trial imports all by itself, and its imports are recorded. The record ends at the first one
that might do something else if it came before the user's code, or that a fork would not survive.
"""

import contextlib
import dis
import gc
import importlib
import importlib.util
import itertools
import os
import pickle
import random
import re
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from ...own import ROOT

_Variables = dict[str, str | None]
"""Changes to the environment. None removes a variable."""

_INSTALLED = tuple(
    f"{folder}{os.sep}"
    for folder in (sysconfig.get_path("stdlib"), site.getusersitepackages(), ROOT / "sweeps")
)
_PART_OF_AN_IMPORT = re.compile(
    "RESUME|NOP|MAKE_CELL|COPY_FREE|LOAD_CONST|LOAD_SMALL_INT|IMPORT_|STORE_FAST|STORE_DEREF|POP_TOP|SWAP"
)


@dataclass(frozen=True)
class _Import:
    """One import, with the variables that the user's code had set by then, and its `sys.path`."""

    module: str
    variables: _Variables
    path: list[str]

    def repeat(self) -> None:
        """What the user's code had set is taken back afterwards, since it will set that again."""
        before, path = {name: os.environ.get(name) for name in self.variables}, list(sys.path)
        _set(self.variables)
        sys.path[:] = self.path
        importlib.import_module(self.module)
        sys.path[:] = path + [added for added in sys.path if added not in self.path]
        _set({name: one for name, one in before.items() if os.environ.get(name) == self.variables[name]})


@dataclass
class Preload:
    """The imports to make before a fork, in order."""

    imports: list[_Import] = field(default_factory=list)
    once_loaded: _Variables = field(default_factory=dict)
    """What the user's code had set when its module was loaded."""

    def apply(self) -> bool:
        """Makes the imports, and says whether this process may still be forked."""
        handles = _handles()
        for one in self.imports:
            one.repeat()
        return _handles() <= handles

    def still_holds(self) -> bool:
        """Once the user's module is loaded again. Not if it has set other values, such as a new folder."""
        return all(os.environ.get(name) == value for name, value in self.once_loaded.items())


class ImportRecorder:
    """Give `record` to `imports_through`. `seed` puts the global generators back to the trial's start."""

    def __init__(self, seed: Callable[[], None]) -> None:
        self._seed, self._preload = seed, Preload()
        self._is_in_library = self._is_over = self._is_loaded = False
        self._function: CodeType | None = None
        self._variables: _Variables = {}
        self._unconditional = 0
        """How many of the imports every trial makes."""
        self._environ, self._globals = dict(os.environ), _module_globals()
        self._seeded, self._cwd = _generators(), Path.cwd()

    def note_loaded(self, function: object) -> None:
        self._take_variables()
        self._is_loaded, self._function = True, getattr(function, "__code__", None)
        self._preload.once_loaded = {name: os.environ.get(name) for name in self._variables}

    def record(self, name: str, load: Callable[[], Any]) -> Any:
        if self._is_over or threading.current_thread() is not threading.main_thread():
            return load()
        if self._is_in_library:
            module = load()
            self._is_over |= not _is_installed(getattr(module, "__spec__", None))  # a file shadows it
            return module
        package = name.partition(".")[0]
        if not _is_installed(importlib.util.find_spec(package) if package not in sys.modules else package):
            return load()
        is_certain = not self._is_loaded or self._is_at_top_of_function()
        if not (is_certain or any(one.module.partition(".")[0] == package for one in self._preload.imports)):
            return self._load_library(load)  # it may patch others, in trials that would not import it
        self._take_variables()
        generators, handles, path = _generators(), _handles(), list(sys.path)
        self._is_over |= is_certain and (_has_rebound(self._globals) or Path.cwd() != self._cwd)
        module = self._load_library(load)
        if not self._is_loaded and generators.items() <= self._seeded.items():
            self._seed()  # as in the trials that find it imported
            self._seeded = _generators()
        else:
            self._is_over |= not generators.items() <= _generators().items()
        self._is_over |= not _handles() <= handles
        if not self._is_over:
            self._preload.imports.append(_Import(name, dict(self._variables), path))
        if is_certain:
            self._unconditional, self._globals = len(self._preload.imports), _module_globals()
        return module

    def _load_library(self, load: Callable[[], Any]) -> Any:
        self._is_in_library = True
        try:
            return load()
        finally:
            self._is_in_library, self._environ = False, dict(os.environ)

    def _take_variables(self) -> None:
        changed = {name for name, _ in set(os.environ.items()) ^ set(self._environ.items())}
        self._variables |= {name: os.environ.get(name) for name in changed}
        self._is_over |= self._is_loaded and bool(changed)  # they may depend on the trial

    def _is_at_top_of_function(self) -> bool:
        """Whether the trial's function is running, and has done nothing but import."""
        frame: Any = sys._getframe()
        while frame and frame.f_code is not self._function:
            frame = frame.f_back
        return bool(frame) and all(
            _PART_OF_AN_IMPORT.match(one.opname)
            for one in dis.get_instructions(frame.f_code)
            if one.offset <= frame.f_lasti
        )

    def result(self) -> Preload | None:
        """None if the user's module could not be loaded."""
        if len(self._preload.imports) > self._unconditional and any(map(_sets_variables, _users_code())):
            del self._preload.imports[self._unconditional :]  # another trial may set one before them
        return self._preload if self._is_loaded else None


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def _is_installed_file(file: str) -> bool:
    return file.startswith(_INSTALLED) or any(f"/{one}-packages/" in file for one in ("site", "dist"))


def _is_installed(spec: Any) -> bool:
    """Of a module's spec, or of the name of a loaded one. One with no file is built in, or made up."""
    spec = getattr(sys.modules[spec], "__spec__", None) if isinstance(spec, str) else spec
    if spec is None:
        return True
    places = [spec.origin] if spec.has_location else list(spec.submodule_search_locations or ())
    return all(_is_installed_file(f"{place}/") for place in places)


def _module_globals() -> dict[str, dict[str, Any]]:
    """Copies of the libraries' globals. Any other entry of `sys.modules` has none."""
    return {
        name: dict(_namespace(one)) if isinstance(one, type(sys)) and _is_library(one) else {}
        for name, one in list(sys.modules.items())
    }


def _namespace(module: Any) -> dict[str, Any]:
    """Without running a lazy module's `__getattribute__`."""
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


def _is_library(module: Any) -> bool:
    """The import machinery is left out, since the recorder itself is patched into it."""
    file, name = map(_namespace(module).get, ("__file__", "__name__"))
    return name != "importlib._bootstrap" and (not isinstance(file, str) or _is_installed_file(file))


def _has_rebound(before: Mapping[str, Mapping[str, Any]]) -> bool:
    """Whether the user's code has patched a library's function or class, or put a stand-in for a module."""
    for name, module in list(sys.modules.items()):
        now = _namespace(module) if isinstance(module, type(sys)) else {}
        if name not in before and not now.get("__spec__"):
            return True
        if any(now.get(key) is not value and callable(value) for key, value in before.get(name, {}).items()):
            return True
    return False


def _generators() -> dict[str, bytes]:
    """The states of the global generators whose libraries are loaded."""
    states = {"random": pickle.dumps(random.getstate())}
    if (numpy_random := sys.modules.get("numpy.random")) and hasattr(numpy_random, "get_state"):
        states["numpy"] = pickle.dumps(numpy_random.get_state())
    if (torch := sys.modules.get("torch")) and hasattr(torch, "get_rng_state"):
        states["torch"] = bytes(torch.get_rng_state().tolist())
    return states


def _handles() -> set[object]:
    """What a fork does not give a process of its own: threads, sockets and devices such as a GPU."""
    found: set[object] = set(threading.enumerate())
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            target = str(descriptor.readlink())
            if target.startswith(("socket:", "/dev/")) and not target.endswith(("null", "random")):
                found.add(target)
    return found


def _users_code() -> Iterator[CodeType]:
    codes = [one.__code__ for one in gc.get_objects() if type(one) is FunctionType]
    while codes:
        file = (code := codes.pop()).co_filename
        if not (_is_installed_file(file) or file.startswith("<frozen")):
            yield code
            codes += [one for one in code.co_consts if isinstance(one, CodeType)]


def _sets_variables(code: CodeType) -> bool:
    """Whether it may. `os.environ["A"]` and `os.environ.get` only read."""
    if "environ" not in code.co_names:
        return bool({"putenv", "load_dotenv"} & {*code.co_names})
    steps = list(dis.get_instructions(code))
    return any(
        one.argval == "environ" and second.argval != "get" and not third.opname.startswith("BINARY_")
        for (one, second), third in zip(itertools.pairwise(steps), steps[2:], strict=False)
    )
