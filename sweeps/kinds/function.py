"""A Python function as a trainable: one that the sweep file names, or an object from a script."""

import ast
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from ..core.errors import InputError, Problem, suggest
from ..core.messages import Entry
from ..core.task import Prepared, Target
from ..own.search_spaces import stable_hash
from . import fingerprints, helper_modules
from .base import Mentions, Trainable
from .held_data import HeldData

_KEY = ("trainable",)
FORMS = "A function of your own is written `train.py:function` or `package.module:function`."


class NamedFunction(Trainable):
    """`train.py:function` or `package.module:function`. Only the ranks import it."""

    def __init__(self, written: str, folder: Path) -> None:
        where, _, self._function = written.rpartition(":")
        self._folder = folder
        self._module = None if where.endswith(".py") else where
        self._file = self._find_module(where) if self._module else folder / Path(where).expanduser()
        self.name = written
        if self._file is not None:
            self._check_file(self._file, where)

    def _find_module(self, module: str) -> Path | None:
        """The module's source, or None when only an import would find it."""
        parts = module.split(".")
        if all(part.isidentifier() for part in parts):
            spec = importlib.machinery.PathFinder.find_spec(parts[0], [str(self._folder), *sys.path])
            spec = spec or importlib.util.find_spec(parts[0])
            for part in parts[1:]:
                search = spec.submodule_search_locations if spec else None
                spec = importlib.machinery.PathFinder.find_spec(part, list(search)) if search else None
            if spec:
                return Path(spec.origin) if spec.origin and spec.origin.endswith(".py") else None
        fix = f"Put it in {self._folder}, or install it. {FORMS}"
        raise InputError(Problem(f"the module `{module}` cannot be found", fix, _KEY))

    def _check_file(self, file: Path, shown: str) -> None:
        try:
            tree = ast.parse(file.read_bytes())
        except OSError as error:
            nearby = [path.name for path in file.parent.glob("*.py")]
            fix = f"{suggest(file.name, nearby)} " if nearby else ""
            cause = f"the trainable's file {shown} cannot be read: {error.strerror}"
            raise InputError(Problem(cause, f"{fix}It was looked for in {file.parent}.", _KEY)) from None
        except SyntaxError as error:
            place = f"{file}:{error.lineno}"
            raise InputError(Problem(f"syntax error: {error.msg}", "Mend this line.", _KEY, place)) from None
        nodes = list(ast.walk(tree))
        functions = [node.name for node in nodes if isinstance(node, ast.FunctionDef)]
        others = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
        others += [node.asname or node.name for node in nodes if isinstance(node, ast.alias)]
        if not {self._function, "*"} & {*functions, *others}:
            fix = suggest(self._function, functions) if functions else f"Add `def {self._function}(trial):`."
            raise InputError(Problem(f"{shown} has no function `{self._function}`", fix, _KEY))

    def entry(self) -> Entry:
        if self._module:
            return Entry(module=self._module, function=self._function, path=(str(self._folder),))
        assert self._file
        path = (str(self._file.parent), str(self._folder))
        return Entry(file=str(self._file), function=self._function, path=path)

    @cached_property
    def _fingerprint(self) -> dict[str, str]:
        return fingerprints.of_file(self._file, self._folder) if self._file else {}

    def prepare(self, params: dict[str, Any], target: Target, cache: Path) -> Prepared:
        return Prepared({}, self._fingerprint)

    def mentions(self, params: dict[str, Any]) -> Mentions:
        return Mentions(super().mentions(params).lines, [str(self._file)] if self._file else [])

    def notes(self) -> list[Problem]:
        """The `sweep` command has no arguments that are meant for it, but a script that runs it may."""
        is_script = bool(sys.argv[1:]) and Path(sys.argv[0]).name != "sweep"
        files = (self._folder / name for name in self._fingerprint)
        if not (is_script and (reader := helper_modules.reads_command_line(files))):
            return []
        cause = f"{reader.name} seems to read the command line, but the ranks of `{self.name}` cannot"
        return [
            Problem(cause, "Pass values under `params`, or give the function as an object.", kind="notice")
        ]


class GivenFunction(Trainable):
    """A function object from a script or a notebook. It travels to the ranks by cloudpickle."""

    is_in_memory = True

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        named = getattr(function, "func", function)  # looks through functools.partial
        self.name = getattr(named, "__qualname__", type(named).__qualname__)

    def entry(self) -> Entry:
        import cloudpickle

        module = sys.modules.get(getattr(self._function, "__module__", None) or "")
        by_value = module and not importlib.machinery.PathFinder.find_spec(module.__name__.split(".")[0])
        if by_value:
            cloudpickle.register_pickle_by_value(module)
        try:
            pickled = cloudpickle.dumps(self._function)
        except Exception as error:
            fix = "Make what it names, such as open files and locks, inside the function."
            raise InputError(
                Problem(f"`{self.name}` cannot be sent to the ranks: {error}", fix, _KEY)
            ) from None
        finally:
            if by_value:
                cloudpickle.unregister_pickle_by_value(module)
        path = tuple(str(Path(folder).absolute()) for folder in sys.path)
        return Entry(pickled=pickled, path=path, argv=tuple(sys.argv))

    @cached_property
    def _fingerprint(self) -> dict[str, str]:
        return {f"the code of {self.name}": fingerprints.of_function(self._function)}

    def prepare(self, params: dict[str, Any], target: Target, cache: Path) -> Prepared:
        return Prepared({}, self._fingerprint, watched=self._surroundings[0], data=self._held.hashes)

    def origin(self, project: Path) -> dict[str, str | None]:
        """All lambdas have one name, so their code counts. A notebook's cell has no file."""
        code = getattr(getattr(self._function, "func", self._function), "__code__", None)
        file = os.path.relpath(code.co_filename, project) if code and _is_script(code.co_filename) else None
        is_lambda = self.name.endswith("<lambda>")
        return {
            "name": f"lambda {stable_hash(self._fingerprint)[:6]}" if is_lambda else self.name,
            "file": file,
        }

    @cached_property
    def _surroundings(self) -> tuple[dict[str, str], list[Path]]:
        return helper_modules.watched_of(self._function)

    @cached_property
    def _held(self) -> HeldData:
        return HeldData(self._function)

    def mentions(self, params: dict[str, Any]) -> Mentions:
        return Mentions(
            [*super().mentions(params).lines, self._held.paths], list(map(str, self._surroundings[1]))
        )


def _is_script(file: str) -> bool:
    """Under a debugger, IPython writes each cell to a file in a folder of its kernel's."""
    return Path(file).is_file() and not Path(file).parent.name.startswith("ipykernel_")
