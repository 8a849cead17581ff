"""Hashes of the user's code, to notice when it has changed under finished trials.

They are taken of syntax trees, so comments and formatting do not count.
"""

import ast
import functools
import hashlib
import inspect
import io
import os
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def open_quietly(file: Path) -> io.BufferedReader:
    """Leaves its access time as it is where that is allowed, and never waits for a pipe."""
    flags = os.O_RDONLY | os.O_NONBLOCK
    try:
        return os.fdopen(os.open(file, flags | getattr(os, "O_NOATIME", 0)), "rb")
    except PermissionError:
        return os.fdopen(os.open(file, flags), "rb")


def read_quietly(file: Path) -> bytes:
    with open_quietly(file) as opened:
        return opened.read()


def of_file(file: Path, folder: Path) -> dict[str, str]:
    """The hashes of `file` and of all that it imports from beside it or from `folder`, by relative path."""
    hashes: dict[str, str] = {}
    waiting = [file]
    while waiting:
        path = waiting.pop()
        name = os.path.relpath(path, folder)
        if name in hashes:
            continue
        try:
            tree = ast.parse(read_quietly(path))
        except (OSError, SyntaxError, ValueError):
            hashes[name] = "unreadable"
            continue
        hashes[name] = digest(ast.unparse(tree).encode())
        waiting += _local_imports(tree, path, (file.parent, folder))
    return hashes


def _local_imports(tree: ast.AST, file: Path, roots: tuple[Path, ...]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules, starts = [alias.name for alias in node.names], roots
        elif isinstance(node, ast.ImportFrom):
            modules = [f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names]
            starts = tuple(file.parents)[node.level - 1 : node.level] if node.level else roots
        else:
            continue
        for start in starts:
            for module in modules:
                path = start
                for part in module.split("."):
                    path /= part
                    yield from filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py"))


def module_of(function: Any) -> str | None:
    """The name of the module that defines it. It looks through `functools.partial`."""
    return getattr(getattr(function, "func", function), "__module__", None)


def of_function(function: Any) -> str:
    """The hash of a function, with the constants, functions and classes of its own module that it names."""
    home = module_of(function)
    return digest("\n".join(_describe(function, home, {})).encode())


def reached_by(function: Any) -> tuple[list[Any], list[CodeType]]:
    """The objects that a function names, through its own module, and the code there that names them."""
    home = module_of(function)
    seen: dict[int, Any] = {}
    list(_describe(function, home, seen))
    own = [one.__code__ for one in seen.values() if inspect.isfunction(one) and one.__module__ == home]
    return list(seen.values()), [code for one in own for code in _nested(one)]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _describe(value: Any, home: str | None, seen: dict[int, Any]) -> Iterator[str]:
    if isinstance(value, str | int | float | None):
        yield repr(value)
        return
    if id(value) in seen:
        return
    seen[id(value)] = value
    parts: list[Any] = []
    if isinstance(value, functools.partial):
        parts = [value.func, *value.args, value.keywords]
    elif isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, list | tuple):
        parts = list(value)
    elif inspect.ismethod(value):
        parts = [value.__func__, value.__self__]
    elif getattr(value, "__module__", None) != home:
        return
    elif inspect.isfunction(value):
        yield _source(value)
        named = [value.__globals__[name] for name in names_in(value.__code__) if name in value.__globals__]
        parts = [*named, value.__defaults__, *inspect.getclosurevars(value).nonlocals.values()]
    elif inspect.isclass(value):
        parts = [member for member in vars(value).values() if inspect.isfunction(member)]
    else:
        parts = [type(value), *getattr(value, "__dict__", {}).values()]
    for part in parts:
        yield from _describe(part, home, seen)


def names_in(code: CodeType) -> Iterator[str]:
    return (name for one in _nested(code) for name in one.co_names)


def _source(function: Any) -> str:
    try:
        return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function.__code__))))
    except (OSError, SyntaxError):  # typed at a prompt, or a lambda in the middle of a call
        return _bytecode(function.__code__)


def _bytecode(code: CodeType) -> str:
    constants = [
        _bytecode(constant)
        if isinstance(constant, CodeType)
        else repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
        for constant in code.co_consts
    ]
    return f"{code.co_code.hex()} {code.co_names} {constants}"
