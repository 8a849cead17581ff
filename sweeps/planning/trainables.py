"""Finds what `trainable` names, and gives built-in tasks and the user's functions one interface."""

import ast
import importlib.machinery
import importlib.util
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from ..core.errors import InputError, Problem, suggest
from ..core.messages import Entry
from ..core.own_packages import built_in_trainables
from ..core.task import Prepared, SchedulePrefix, Target, Task
from ..core.validation import Section, validate
from . import fingerprints

_KEY = ("trainable",)
_FORMS = "A function of your own is written `train.py:function` or `package.module:function`."


class Trainable(ABC):
    """What the planner and the driver need of a trainable, without running any of it."""

    name: str
    """Stands for it in trial ids."""
    metrics: tuple[str, ...] | None = None
    """All that it reports, if that is known."""
    ranks: int | None = None
    """The gang that it asks for by itself."""
    workdir: Path | None = None
    """Where it runs, if not in the sweep file's folder."""
    objective_fix = "The objective must be a name that is passed to `trial.report`."
    progress_fix = "`report` is not given `total`"

    @abstractmethod
    def entry(self) -> Entry:
        """How a rank loads it."""

    @abstractmethod
    def prepare(self, params: dict[str, Any], target: Target, cache: Path) -> Prepared: ...

    def defaults(self) -> dict[str, Any]:
        return {}

    def is_path(self, name: str, value: str, folder: Path, is_option: bool) -> bool:
        """A function runs in the sweep file's folder, so only what `--set` gives from elsewhere may move."""
        return is_option and any(mark in value for mark in "./") and _exists(folder / value)

    def check(self, params: dict[str, Any], target: Target) -> tuple[Any, list[Problem]]:
        """The parameters as they count in the trial's id, and the trial's problems."""
        return params, []

    def memory(self, params: dict[str, Any], target: Target) -> dict[str, int] | None:
        return None

    def environment(self, target: Target) -> dict[str, str]:
        return {}

    def smaller_passes(self, params: dict[str, Any], target: Target) -> Iterator[dict[str, Any]]:
        return iter(())

    def prefix(self, params: dict[str, Any]) -> tuple[SchedulePrefix, bool] | None:
        return None

    def resume_point(self, output: Path, distrusted: Container[str]) -> str | None:
        """Where a trainable that keeps checkpoints of its own would go on from."""
        return None


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except (OSError, ValueError):
        return False


class BuiltIn(Trainable):
    def __init__(self, name: str, task: Task[Any], backend: str) -> None:
        self.name = f"{name} on {backend}"
        self.metrics = task.metrics
        self._task_name = name
        self._task = task

    def entry(self) -> Entry:
        return Entry(task=self._task_name)

    def prepare(self, params: dict[str, Any], target: Target, cache: Path) -> Prepared:
        return self._task.prepare(self._task.params.model_validate(params), target, cache)

    def defaults(self) -> dict[str, Any]:
        filled: Section = self._task.params.model_validate(self._task.placeholders)
        return filled.model_dump(exclude=set(self._task.placeholders))

    def is_path(self, name: str, value: str, folder: Path, is_option: bool) -> bool:
        return self._task.is_path(name, value, folder)

    def check(self, params: dict[str, Any], target: Target) -> tuple[Any, list[Problem]]:
        checked, problems = validate(self._task.params, params, self._task.placeholders, ("params",))
        # Defaults are left out, so that ids survive both spelling one out and a release that adds one.
        identity = checked.model_dump(exclude_defaults=True, exclude=set(self._task.cosmetic))
        return identity, [*problems, *self._task.check(checked, target)]

    def memory(self, params: dict[str, Any], target: Target) -> dict[str, int] | None:
        return self._task.memory(self._task.params.model_validate(params), target)

    def environment(self, target: Target) -> dict[str, str]:
        return self._task.environment(target)

    def smaller_passes(self, params: dict[str, Any], target: Target) -> Iterator[dict[str, Any]]:
        return self._task.smaller_passes(self._task.params.model_validate(params), target)

    def prefix(self, params: dict[str, Any]) -> tuple[SchedulePrefix, bool]:
        return self._task.prefix(self._task.params.model_validate(params))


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
        fix = f"Put it in {self._folder}, or install it. {_FORMS}"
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


class GivenFunction(Trainable):
    """A function object from a script or a notebook. It travels to the ranks by cloudpickle."""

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
        return Entry(pickled=pickled, path=tuple(str(Path(folder).absolute()) for folder in sys.path))

    @cached_property
    def _fingerprint(self) -> dict[str, str]:
        return {f"the code of {self.name}": fingerprints.of_function(self._function)}

    def prepare(self, params: dict[str, Any], target: Target, cache: Path) -> Prepared:
        return Prepared({}, self._fingerprint)


def find_trainable(written: Any, backend: str, folder: Path) -> Trainable:
    """Raises InputError when there is no such thing. Files and modules are looked for in `folder`."""
    if callable(written):
        return GivenFunction(written)
    if isinstance(written, str) and ":" in written:
        return NamedFunction(written, folder)
    tasks = built_in_trainables().TASKS
    if isinstance(written, str) and written in tasks:
        return BuiltIn(written, tasks[written], backend)
    fix = _FORMS if str(written).endswith(".py") else f"{suggest(str(written), tasks)} {_FORMS}"
    raise InputError(Problem(f"unknown trainable `{written}`", fix, _KEY))
