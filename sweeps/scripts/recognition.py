"""Finds the launcher in a command line, and separates its flags from the program."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from .launchers import LAUNCHERS
from .launchers.base import Launcher, flag_name

_PYTHON = re.compile(r"python[\d.]*")
_PYTHON_SWITCHES = ("-u", "-B", "-O", "-s")


@dataclass
class Launch:
    """One command, as templates."""

    words: list[str]
    """The program and its arguments."""
    launcher: str = "none"
    options: list[str] = field(default_factory=list)
    """The launcher's flags that are passed on."""
    owned: dict[str, str] = field(default_factory=dict)
    """Its flags that are not, with their values."""
    python: str | None = None
    ranks: int | None = None
    had_local_rank: bool = False
    """Its launcher would have passed `--local_rank`, and ours does not."""


def is_python(word: str) -> bool:
    return bool(_PYTHON.fullmatch(PurePosixPath(word).name))


def recognise(words: Sequence[str], visible: int | None = None) -> Launch:
    """Splits a command line into its launcher and its program. `visible` counts the devices it exposes.

    >>> launch = recognise("python -u -m torch.distributed.run --nproc-per-node 4 train.py --lr 1".split())
    >>> launch.launcher, launch.ranks, launch.words
    ('torchrun', 4, ['train.py', '--lr', '1'])
    """
    first, *rest = words
    program, python, module = PurePosixPath(first), None, None
    if is_python(first):
        while rest and rest[0] in _PYTHON_SWITCHES:
            rest.pop(0)
        python = first if "/" in first else None
        if rest[:1] == ["-m"] and len(rest) > 1:
            module, rest = rest[1], rest[2:]
    elif "/" in first:
        python = str(program.with_name("python")) if program.name else None
    # `accelerate launch` may be that of another environment, and so stays a program that starts its ranks.
    for launcher in (one for one in LAUNCHERS.values() if one.name != "accelerate"):
        if module in launcher.modules or (program.name == launcher.name and launcher.name != "paddle"):
            launch = split_flags(launcher, rest)
            launch.python, launch.ranks = python, launcher.ranks(launch.owned, visible)
            launch.had_local_rank = module == "torch.distributed.launch" and "use_env" not in launch.owned
            return launch
    return Launch(list(words))


def split_flags(launcher: Launcher, words: Sequence[str]) -> Launch:
    """Sorts the launcher's flags at the start of the words into those that sweep sets and the others."""
    launch, rest, before = Launch([], launcher.name), list(words), list[str]()
    while rest and rest[0].startswith("-"):
        taken = [rest.pop(0)]
        flag, has_value, value = taken[0].partition("=")
        name = flag_name(flag)
        if not has_value and name not in launcher.switches and rest:
            taken.append(value := rest.pop(0))
        if name in ("m", "module"):
            before = ["-m"]
        elif name and (full := _owned(launcher, name)):
            launch.owned[full] = value
        elif name != "no_python":
            launch.options += taken
    launch.words = [*before, *rest]
    return launch


def _owned(launcher: Launcher, name: str) -> str | None:
    """argparse also takes the start of a flag."""
    if name in launcher.owned:
        return name
    return next((flag for flag in sorted(launcher.owned) if len(name) > 1 and flag.startswith(name)), None)
