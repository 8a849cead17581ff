"""A hook's end of the protocol, and the means of wrapping a framework without ever failing its script."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .protocol import FOLDER_VARIABLE, HookFolder, HookSettings, Kind, Message

folder = HookFolder(Path(os.environ.get(FOLDER_VARIABLE, "")))

_POLL_SECONDS = 0.002
_questions = itertools.count()
_said: set[str] = set()


@functools.cache
def settings() -> HookSettings:
    return HookSettings(**json.loads(folder.settings.read_bytes()))


def launched_rank() -> int:
    """The rank that the launcher gave this process, whatever its framework makes of that."""
    return int(os.environ.get("RANK") or os.environ.get("SWEEP_RANK") or 0)


def send(message: Message) -> None:
    """Sends a message, in one write to a file opened for appending, so that processes' lines do not mix."""
    message.pid = os.getpid()
    with folder.messages.open("ab", buffering=0) as file:
        file.write(message.to_line())


def ask(message: Message) -> Any:
    """Sends a message and waits for its answer. A trial that is to pause or stop gets none: it is ended."""
    message.question = f"{os.getpid()}-{next(_questions)}"
    send(message)
    answer = folder.answer(message.question)
    while not answer.exists() and folder.path.exists():
        time.sleep(_POLL_SECONDS)
    return json.loads(answer.read_bytes())


def say(text: str) -> None:
    """Tells the user something, once."""
    if text not in _said:
        _said.add(text)
        with contextlib.suppress(OSError):
            send(Message(Kind.NOTE, text=text))


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


def say_unfit(package: str, error: Exception) -> None:
    cause = str(error) if isinstance(error, UnfitVersion) else summary(error)
    say(f"The hook for {package} does not fit ({cause}), so metrics are read from the log.")


@contextlib.contextmanager
def guarded(package: str) -> Iterator[None]:
    """Turns a fault of the hook's own into a note, so that the script goes on."""
    try:
        yield
    except Exception as error:
        say_unfit(package, error)


class UnfitVersion(Exception):
    """The hook does not know this version of its framework."""


def require_version(version: str, first: tuple[int, ...], last_major: int) -> tuple[int, ...]:
    """The version's first two numbers. Raises UnfitVersion outside the range.

    >>> require_version("4.57.0.dev0", (4, 36), 5)
    (4, 57)
    """
    numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if not first <= numbers < (last_major + 1,):
        known = f"{'.'.join(map(str, first))} to {last_major}.x"
        raise UnfitVersion(f"it knows the versions {known}, and this is {version}")
    return numbers


def wrapped(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """Looks like `original`, and calls `wrapper` with that as its first argument."""

    @functools.wraps(original)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(original, *arguments, **keywords)

    return call


def numbers_of(values: Mapping[Any, Any], prefix: str = "") -> dict[str, float]:
    """The entries that are one number, also as a tensor or an array.

    >>> numbers_of({"val": {"loss": 1}, "name": "2", "curve": [1, 2]})
    {'val.loss': 1.0}
    """
    found: dict[str, float] = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            found |= numbers_of(value, f"{prefix}{name}.")
        elif hasattr(value, "__float__"):
            with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
                found[f"{prefix}{name}"] = float(value.item() if hasattr(value, "item") else value)
    return found
