"""Finds the jobs that a bash script would start, by interpreting its syntax tree. Nothing is run."""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path

import webencodings
from tree_sitter import Node

from ...core.errors import InputError, Problem
from ..calls import Call
from ..shell import Leave, Shell, plain, quoted
from .interpreter import Interpreter
from .runners import read_allocation, single_runs
from .syntax import parse, source, walk

_MAX_BYTES = 2**20
_LOOKALIKES = str.maketrans({"\u00a0": " ", "\u2212": "-", "\ufeff": ""})


def read_calls(path: Path, shell: Shell) -> list[Call]:
    """The script's jobs, in the order in which it would start them. Raises InputError."""
    text = _mended(_read(path), shell)
    root, asked = parse(text), read_allocation(text)
    if broken := next((node for node in walk(root) if node.is_error or node.is_missing), None):
        shell.line = broken.start_point.row + 1
        near = quoted(source(broken).partition("\n")[0] or broken.type)
        fix = "Check the quotes and brackets with `bash -n`."
        raise shell.refusal(f"this cannot be read as bash, near {near}", fix)
    for name, value in asked.variables.items():
        shell.set(name, plain(value))
    interpreter = Interpreter(shell, asked.devices, asked.tasks)
    try:
        interpreter.run_all(node for node in root.children if node.type == "function_definition")
        listed = _listed_functions(root, interpreter)
        interpreter.takes_calls = not listed
        with contextlib.suppress(Leave):
            if asked.array:
                turns = [(asked.index, plain(index)) for index in asked.array]
                interpreter.loops.run_turns("array", turns, lambda: _run_to_exit(interpreter, root))
            else:
                interpreter.run(root)
        if not interpreter.calls:
            _run_each(listed or _with_jobs(interpreter.functions, interpreter), interpreter, shell)
    except RecursionError:
        raise shell.refusal("the script is nested too deeply", "Import a simpler one.") from None
    return [single for call in interpreter.calls for single in single_runs(call, shell)]


def _run_to_exit(interpreter: Interpreter, root: Node) -> None:
    with contextlib.suppress(Leave):
        interpreter.run(root)


def _listed_functions(root: Node, interpreter: Interpreter) -> list[str]:
    """The functions with jobs that arrays name. A script that has such lists is a matrix of cases."""
    items = (item for node in walk(root) if node.type == "array" for item in node.named_children)
    return _with_jobs(dict.fromkeys(source(item).strip("\"'") for item in items), interpreter)


def _with_jobs(names: Iterable[str], interpreter: Interpreter) -> list[str]:
    """Those of the names that are of functions which start jobs."""
    functions = interpreter.functions
    return [name for name in names if name in functions and interpreter.starts_jobs(functions[name])]


def _run_each(names: list[str], interpreter: Interpreter, shell: Shell) -> None:
    interpreter.takes_calls, start = True, shell.scope
    for name, body in interpreter.functions.items():
        if names and name not in names and interpreter.starts_jobs(body):
            shell.remark("dropped a function that no list of cases names", body.start_point.row + 1)
    for name in names:
        shell.scope = start.copy()
        with contextlib.suppress(Leave):
            interpreter.call_function(name, [], name)


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ValueError("it is larger than 1 MiB")
        text: str = webencodings.decode(data, "utf-8", "replace")[0]
        if "\0" in text:
            raise ValueError("it is not text")
    except (OSError, ValueError) as error:
        cause = f"{path} cannot be read: {getattr(error, 'strerror', None) or error}"
        raise InputError(Problem(cause, "Give a bash script.")) from None
    for number, line in enumerate(text.splitlines(), 1):
        if "\ufffd" in re.split(r"(?:^|\s)#", line)[0]:
            place = f"{path}:{number}"
            raise InputError(Problem("the script is not UTF-8 text", "Save it as UTF-8.", place=place))
    return re.sub(r"\r\n?", "\n", text).translate(_LOOKALIKES)


def _mended(text: str, shell: Shell) -> str:
    """Takes out the slips that copying leaves, and keeps the lines where they are."""
    lines = text.rstrip().split("\n")
    for place, line in enumerate(lines):
        if line.lstrip().startswith("#") or not line.rstrip().endswith("\\"):
            continue
        following = lines[place + 1].strip() if place + 1 < len(lines) else ""
        if not following or following.startswith("#"):
            lines[place] = line.rstrip()[:-1]
            shell.remark("dropped a backslash that no argument follows: is something missing?", place + 1)
        elif line != line.rstrip():
            lines[place] = line.rstrip()
            shell.remark("dropped the spaces after a backslash, which would end the command there", place + 1)
    return "\n".join([*lines, ""])
