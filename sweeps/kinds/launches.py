"""Reads a sweep file's command lines: their launcher, their ranks and their program."""

import contextlib
import re
from pathlib import Path

from ..core.errors import InputError, Key, Problem, dotted
from ..file.command_settings import LauncherSettings
from ..file.settings import Parallel, Settings
from ..scripts.guards import line_problems
from ..scripts.job import (
    program_of,
)
from ..scripts.launchers import LAUNCHERS
from ..scripts.launchers.programs import SelfLaunch, find_program
from ..scripts.recognition import Launch, recognise, split_flags


def read_launch(settings: Settings, key: Key, words: list[str], problems: list[Problem]) -> Launch:
    """One command of the file. Raises InputError, or adds to `problems` what need not stop the planning."""
    if found := list(line_problems(words, key)):
        raise InputError(*found)
    launch, chosen = recognise(words), settings.launcher
    if not isinstance(chosen, LauncherSettings):
        chosen = LauncherSettings.model_validate({"name": chosen})
    if key == ("command",) and chosen.name != "none":
        started = "accelerate" if words[:2] == ["accelerate", "launch"] else launch.launcher
        if started not in ("none", chosen.name) or started == "accelerate":
            cause = f"the launcher is {chosen.name}, but the command starts {started}"
            problems.append(Problem(cause, "Take the launcher out of the command.", key))
        extra = split_flags(LAUNCHERS[chosen.name], chosen.options)
        launch.launcher, launch.options = chosen.name, launch.options + extra.options
        launch.owned |= extra.owned
    if key == ("command",) and settings.ranks:
        launch.ranks = None
    if not launch.words or (launch.words[0].startswith("-") and launch.words[0] != "-m"):
        fix = "Start it with the script. Flags for the launcher go under `launcher.options`."
        raise InputError(Problem(f"{dotted(key)} names no program", fix, key))
    if owned := (self_launch(launch) or launch).owned:
        flags = ", ".join(f"--{flag}" for flag in owned)
        cause = f"sweep chooses ports, devices, nodes and log folders, so it replaces {flags}"
        problems.append(Problem(cause, key=key, kind="notice"))
    return launch


def programs_ranks(settings: Settings, launch: Launch, cwd: Path) -> int | None:
    """The ranks that a program which starts its own asks for, where the sweep file does not give a layout."""
    has_layout = settings.ranks or settings.declared_layout != Parallel()
    if has_layout or any(axis.startswith("parallel.") for axis in settings.space):
        return None
    if launch.launcher == "accelerate":
        asked: SelfLaunch | None = SelfLaunch([], LAUNCHERS["accelerate"], launch.options, launch.owned)
    else:
        asked = self_launch(launch)
    return asked.ranks(settings.env, cwd) if asked else None


def self_launch(launch: Launch) -> SelfLaunch | None:
    """The command as that of a program which starts its own ranks, if it is one."""
    found = find_program(launch.words) if launch.launcher == "none" else None
    return found[1] if found else None


def runs_python(launch: Launch) -> bool:
    """Whether its program is the interpreter that sweep gives it."""
    return program_of(launch.words, "")[0][:1] == [""]


def is_hydra_app(launch: Launch, cwd: Path) -> bool:
    """Whether its script has `@hydra.main`."""
    program = program_of(launch.words, "")[0]
    file = f"{program[-1].replace('.', '/')}.py" if "-m" in program else program[-1]
    with contextlib.suppress(OSError, ValueError):
        return file.endswith(".py") and bool(re.search(rb"(?m)^\s*@hydra\.main\b", (cwd / file).read_bytes()))
    return False
