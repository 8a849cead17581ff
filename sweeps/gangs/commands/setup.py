"""The commands that run once, where the driver is, before any trial."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.errors import InputError, Problem
from ...core.template import Template
from ...scripts.job import Job, filled_words, program_of, search_path, values_of
from ...scripts.logs.tail import tail
from ...scripts.recognition import Launch
from ..processes import Processes


def run_setup(
    words: list[str],
    python: str | None,
    params: Mapping[str, Any],
    env: Mapping[str, str],
    cwd: Path,
    log: Path,
) -> None:
    """Raises InputError when the command fails."""
    values = values_of(params, os.environ)
    python = Job([], 0, python).interpreter(Launch(words), values)
    program, arguments = program_of(filled_words(words, values), python)
    own = {name: Template(text) for name, text in env.items()}
    known = {name: text.text(values) for name, text in own.items() if _is_known(text, values)}
    env = {**os.environ, **known}
    env["PATH"] = search_path(python, env["PATH"], program[0])
    processes = Processes()
    try:
        processes.start([*program, *arguments], env, str(cwd), log)
        (status,) = processes.wait()
    finally:
        processes.end()
    if status:
        cause = f"the set-up command `{shlex.join(words)}` exited with status {status}"
        raise InputError(Problem(cause, f"{tail(log)}\nMend it, and run again.".strip(), ("setup",)))


def _is_known(text: Template, values: Mapping[str, Any]) -> bool:
    """A variable that depends on the trial is left out."""
    return all(name in values or name.startswith("env.") for name in text.names(values))
