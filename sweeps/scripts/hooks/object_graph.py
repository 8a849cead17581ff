"""Finds the objects that a script's training can change: its callbacks, its globals, and all that they hold.

Each is known by a path such as `callbacks[0].ema.shadow[3]`, which is the same when the script starts again.
"""

from __future__ import annotations

import contextlib
import enum
import functools
import io
import numbers
import random
import re
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy
import torch

GENERATORS = (random.Random, numpy.random.Generator, numpy.random.RandomState, torch.Generator)
_SCALARS = (str, bytes, numbers.Number, type(None), enum.Enum, numpy.generic, range)
_NO_STATE = re.compile(
    r"(?:_sweep|_?io|_?thread(?:ing)?|_?queue|multiprocessing|concurrent|asyncio|subprocess|socket|logging"
    r"|pathlib|typing|unittest|psutil|tqdm|rich|loguru|matplotlib|wandb|mlflow|tensorboardX?|comet_ml|clearml"
    r"|neptune|pandas|pyarrow|datasets|tokenizers|deepspeed|accelerate|lightning(?:_fabric)?|pytorch_lightning"
    r"|torch\.(?:cuda|distributed|profiler|_dynamo|_inductor|nn\.parallel|utils\.tensorboard)"
    r"|transformers\.(?:integrations|tokenization_\w+|trainer_utils))\b"
    r"|.*(?:Logger|Writer|Tracker|Timer|Progress|Tokenizer|Handler)\w*$"
)
"""Libraries' classes that only show, log or serve, or whose state a framework's checkpoint has."""
_LOADERS = re.compile(
    r"accelerate\.data_loader\.|torch\.utils\.data\.dataloader\.DataLoader$"
    r"|datasets\.(?:arrow_dataset|iterable_dataset)\."
)
"""They count epochs by themselves, and lead to the script's samplers and transforms."""
_SHORT, _LONG = 64, 4096
_MAX_OBJECTS, _MAX_ITEMS = 200_000, 5_000_000
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Role(enum.Enum):
    """What changes of an object."""

    ENTRIES = enum.auto()
    """Of a dict, or the attributes of an instance, a class, a function or a closure's cell."""
    ITEMS = enum.auto()
    """Of a list, a deque or a set."""
    VALUES = enum.auto()
    """Of a tensor or an array."""
    GENERATOR = enum.auto()
    ITERATOR = enum.auto()
    """Its position, which can be neither saved nor put back."""
    NOTHING = enum.auto()
    """Nothing that matters, though what it holds may."""
    OPAQUE = enum.auto()
    """It is not looked into."""


Objects = Mapping[str, tuple[Any, Role]]
"""Each with its role, by its path."""


def is_scalar(value: Any) -> bool:
    return issubclass(type(value), _SCALARS)


@functools.cache
def _is_users(module: str | None) -> bool:
    """Whether the module of this name is part of the script, and of no library."""
    package = (module or "").partition(".")[0]
    file = _globals_of(module).get("__file__")
    if module == "__main__" or not isinstance(file, str) or package in ("_sweep", "sitecustomize"):
        return module == "__main__"
    is_framework = package in ("torch", "transformers") or _NO_STATE.match(package)
    is_checkout = is_framework and "__version__" in _globals_of(package)  # and no `datasets.py` of their own
    return not (file.startswith(_STANDARD_LIBRARY) or "-packages/" in file or is_checkout)


def _globals_of(module: str | None) -> dict[str, Any]:
    """Without waking a lazy one."""
    loaded = sys.modules.get(module or "")
    return object.__getattribute__(loaded, "__dict__") if isinstance(loaded, types.ModuleType) else {}


@functools.cache
def _role_of_type(kind: Any) -> Role:
    name = f"{kind.__module__}.{kind.__name__}"
    if issubclass(kind, (torch.Tensor, numpy.ndarray)):
        return Role.OPAQUE if kind.__name__.startswith("Uninitialized") else Role.VALUES
    if issubclass(kind, GENERATORS):
        return Role.OPAQUE if issubclass(kind, random.SystemRandom) else Role.GENERATOR
    is_loader = _LOADERS.match(name) and not _is_users(kind.__module__)
    if is_loader or issubclass(kind, (tuple, types.MethodType, functools.partial, staticmethod)):
        return Role.NOTHING
    if not _is_users(kind.__module__):
        if _NO_STATE.match(name) or issubclass(kind, (io.IOBase, types.ModuleType)):
            return Role.OPAQUE
        if hasattr(kind, "__next__") and not name.startswith("tempfile."):
            return Role.ITERATOR
    if issubclass(kind, (list, deque, set)):
        return Role.ITEMS
    has_entries = issubclass(kind, (dict, types.CellType)) or kind.__dictoffset__ or _slots(kind)
    return Role.ENTRIES if has_entries else Role.OPAQUE


def role_of(value: Any) -> Role:
    """What can change of this object. It goes by `type`, so that no proxy or lazy object is woken."""
    kind: Any = type(value)
    if issubclass(kind, (type, types.FunctionType)):
        return Role.ENTRIES if _is_users(value.__module__) else Role.OPAQUE
    if issubclass(kind, numpy.memmap) or (issubclass(kind, numpy.ndarray) and value.dtype.hasobject):
        return Role.OPAQUE
    return _role_of_type(kind)


@functools.cache
def _slots(kind: Any) -> dict[str, Any]:
    own = (base for base in kind.__mro__ if "__slots__" in vars(base))
    return {
        name: one
        for base in own
        for name, one in vars(base).items()
        if type(one) is types.MemberDescriptorType
    }


def entries_of(owner: Any) -> dict[Any, Any]:
    """A copy of the items or attributes of an object whose role is ENTRIES."""
    kind: Any = type(owner)
    if issubclass(kind, dict):
        return dict(list(dict.items(owner)))
    if issubclass(kind, type):
        return dict(vars(owner))
    found = dict(object.__getattribute__(owner, "__dict__")) if kind.__dictoffset__ else {}
    for name in ["cell_contents"] if kind is types.CellType else _slots(kind):
        with contextlib.suppress(AttributeError, ValueError):  # it has no value yet
            found[name] = object.__getattribute__(owner, name)
    return found


def set_entries(owner: Any, values: Mapping[Any, Any], removed: Collection[Any]) -> None:
    """Sets and removes entries. It goes round any `__setattr__`, since `entries_of` did."""
    kind: Any = type(owner)
    base: Any = type if issubclass(kind, type) else object
    for name in (*removed, *values):
        if issubclass(kind, dict) or not (base is type or kind is types.CellType or name in _slots(kind)):
            mapping = owner if issubclass(kind, dict) else object.__getattribute__(owner, "__dict__")
            if name in values:
                mapping[name] = values[name]
            elif name in mapping:
                del mapping[name]
        elif name in values:
            base.__setattr__(owner, name, values[name])
        else:
            with contextlib.suppress(AttributeError):
                base.__delattr__(owner, name)


def size_of_container(value: Any, role: Role) -> int:
    """The length of a dict, a list, a deque or a set, and 0 for any other object."""
    if role is Role.ENTRIES and issubclass(type(value), dict):
        return dict.__len__(value)
    return len(value) if role is Role.ITEMS else 0


def script_globals() -> dict[str, dict[str, Any]]:
    """The globals of each module that is part of the script, by its name."""
    return {name: _globals_of(name) for name in sorted(filter(_is_users, list(sys.modules)))}


def reachable(roots: Mapping[str, Any], opaque: Collection[Any] = ()) -> dict[str, tuple[Any, Role]]:
    """All that the roots lead to, nearest first, by path. The `opaque` objects are not looked into."""
    found: dict[str, tuple[Any, Role]] = {}
    seen, closed, items = set(), set(map(id, opaque)), 0
    waiting = deque((path, value, True) for path, value in roots.items())
    while waiting and len(found) < _MAX_OBJECTS:
        path, value, is_entered = waiting.popleft()
        if is_scalar(value) or id(value) in seen:
            continue
        seen.add(id(value))
        found[path] = value, Role.OPAQUE
        with contextlib.suppress(Exception):  # it is the script's object, and may raise at any look
            role = Role.OPAQUE if id(value) in closed else role_of(value)
            if size_of_container(value, role) <= _MAX_ITEMS - items:
                found[path], items = (value, role), items + size_of_container(value, role)
                if is_entered and role in (Role.ENTRIES, Role.ITEMS, Role.NOTHING):
                    waiting.extend(_held_by(path, value, is_root=path in roots))
    return found


def _held_by(path: str, owner: Any, is_root: bool) -> Iterator[tuple[str, Any, bool]]:
    """Each with its path, and whether to look at what it holds in turn."""
    kind: Any = type(owner)
    if issubclass(kind, (dict, list, tuple, deque)):
        values = list(dict.values(owner)) if issubclass(kind, dict) else owner
        if len(values) <= _SHORT or _is_state(values) or (is_root and issubclass(kind, dict)):
            keys = list(dict.keys(owner)) if issubclass(kind, dict) else range(len(values))
            for place, (key, value) in enumerate(zip(keys, values)):
                yield f"{path}.{key}" if type(key) is str else f"{path}[{place}]", value, True
    elif kind is types.MethodType:
        yield from ((f"{path}.{name}", getattr(owner, name), True) for name in ("__self__", "__func__"))
    elif issubclass(kind, (functools.partial, staticmethod)):
        names = ["__func__"] if kind is staticmethod else ["func", "args", "keywords"]
        yield from ((f"{path}.{name}", getattr(owner, name), True) for name in names)
    elif not issubclass(kind, set):
        for name, value in entries_of(owner).items():
            is_hooks = name.endswith(("_hooks", "_with_kwargs", "_always_called"))
            if not (is_hooks and isinstance(value, dict) and not value):  # most of a model's objects
                yield f"{path}.{name}", value, True
        if kind is types.FunctionType:
            yield from _named_by(path, owner)
        for base in (owner if issubclass(kind, type) else kind).__mro__:
            if _is_users(base.__module__):
                yield f"{path}.<{base.__name__}>", base, True


def _is_state(values: Any) -> bool:
    """Whether a long container holds such things as an average of the weights, and not rows of data."""
    first: Any = values[0]
    return len(values) <= _LONG and (
        role_of(first) in (Role.VALUES, Role.GENERATOR)
        or issubclass(type(first), torch.nn.Module)
        or (type(first) is dict and "exp_avg" in first)
    )


def _named_by(path: str, function: Any) -> Iterator[tuple[str, Any, bool]]:
    yield f"{path}.__defaults__", function.__defaults__, True
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        yield f"{path}.<{name}>", cell, True
    yield f"{function.__module__}", function.__globals__, False
    codes = [function.__code__]
    for code in codes:
        codes += [one for one in code.co_consts if isinstance(one, types.CodeType)]
        for name in (name for name in code.co_names if name in function.__globals__):
            yield f"{function.__module__}.{name}", function.__globals__[name], True
