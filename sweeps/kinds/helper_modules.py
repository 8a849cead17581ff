"""What a function object reads from outside its own module: helper modules, and the script's command line.

Ranks import those modules again, so they must get the script's arguments, and both must be watched.
"""

import argparse
import dis
import importlib.machinery
import inspect
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..core.secrets.names import SECRET_NAME
from ..core.secrets.redaction import redacted
from ..own import ROOT
from ..own.search_spaces import stable_hash
from . import fingerprints
from .watched import slow_hash

_READS_ARGUMENTS = re.compile(rb"\bargv\b|\bparse_(?:known_)?args")
_NOT_THE_USERS = (ROOT / "sweeps", ROOT / "search_spaces", Path(argparse.__file__).parent)


def reads_command_line(files: Iterable[Path]) -> Path | None:
    """The first of these source files that may."""
    return next(
        (file for file in files if file.is_file() and _READS_ARGUMENTS.search(file.read_bytes())), None
    )


def watched_of(function: Any) -> tuple[dict[str, str], list[Path]]:
    """The hashes, and the files of the helper modules that it names."""
    objects, codes = fingerprints.reached_by(function)
    home = fingerprints.module_of(function)
    modules = {one.__name__ if inspect.ismodule(one) else getattr(one, "__module__", None) for one in objects}
    modules |= {
        one.argval for code in codes for one in dis.get_instructions(code) if one.opname == "IMPORT_NAME"
    }
    hashes, files, helpers = {}, [], []
    for module in sorted(name for name in modules - {home} if isinstance(name, str) and name):
        if file := own_source(module):
            found = fingerprints.of_file(file, file.parent)
            hashes[f"the module {module}"] = stable_hash(found)
            helpers.append(file)
            files += [file.parent / name for name in found]
    if reads_command_line(files):
        hashes["the command line"] = slow_hash("argv", repr(list(_without_secrets(sys.argv[1:]))))
    named = {name for code in codes for name in code.co_names}
    for parsed in (one for one in objects if isinstance(one, argparse.Namespace)):
        for name, value in vars(parsed).items():
            if (
                name in named
                and isinstance(value, str | int | float | list | Path | None)
                and not SECRET_NAME.search(name)
            ):
                hashes[f"the argument {name}"] = slow_hash(name, redacted(str(value)))
    return hashes, helpers


def own_source(module: str) -> Path | None:
    """Its file, if that is under the script's folder or the current one and was not installed there."""
    roots = [Path.cwd(), Path(sys.path[0]).absolute()]
    if loaded := sys.modules.get(module):
        origin = getattr(loaded, "__file__", None)
    else:
        spec = importlib.machinery.PathFinder.find_spec(module.partition(".")[0], list(map(str, roots)))
        origin = spec.origin if spec else None
    file = Path(origin or "").absolute()
    is_installed = "site-packages" in file.parts or any(map(file.is_relative_to, _NOT_THE_USERS))
    return (
        file if file.suffix == ".py" and any(map(file.is_relative_to, roots)) and not is_installed else None
    )


def _without_secrets(words: list[str]) -> Iterator[str]:
    for before, word in zip(["", *words], words, strict=False):
        flag, has_value, _ = word.partition("=")
        names_it = flag if has_value else "" if word.startswith("-") else before
        if not (names_it.startswith("-") and SECRET_NAME.search(names_it)):
            yield redacted(word)
