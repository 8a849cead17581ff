"""Which of the two distributions is installed: the whole one, or the light one that has no built-in tasks."""

import functools
import importlib.metadata

from .errors import InputError, Key, Problem

WHOLE, LIGHT = "sweep-orchestrator", "sweep-orchestrator-skinny"


@functools.cache
def installed() -> str:
    """The distribution's name. Where both are there, or neither as in a checkout, it is the whole one."""
    found = [
        name for name in (WHOLE, LIGHT) if any(True for _ in importlib.metadata.distributions(name=name))
    ]
    return found[0] if found else WHOLE


def require_whole(what: str, key: Key = ()) -> None:
    """Raises InputError in a light install."""
    if installed() == LIGHT:
        fix = f"Install the whole of sweep in its place: `pip uninstall {LIGHT}`, and `pip install {WHOLE}`."
        raise InputError(Problem(f"{what} needs torch and its libraries, which {LIGHT} leaves out", fix, key))
