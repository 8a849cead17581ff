"""Problems with what the user gave us, each with its place, cause and fix."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .secrets.redaction import Redactor

Key = tuple[str | int, ...]

MAX_SHOWN = 30


@dataclass(frozen=True)
class Problem:
    """One thing to tell the user about their input."""

    cause: str
    """A sentence without its full stop."""
    fix: str = ""
    key: Key = ()
    """The setting that it concerns, from which the place is looked up."""
    place: str = ""
    """`file:line`, or the option that set the value."""
    kind: Literal["error", "misfit", "absent", "notice", "note"] = "error"
    """A `misfit` excludes its point when layouts are searched. What is `absent` from this machine is a
    note in a plan and an error in a run. A `notice` is only shown. A `note` is kept with the results."""
    meant: Key | None = None
    """For an unknown key, the known one that it is close to."""

    @property
    def is_harmless(self) -> bool:
        return self.kind in ("notice", "note")

    def __str__(self) -> str:
        head = f"{self.place}: {self.cause}." if self.place else f"{self.cause}."
        return Redactor()(f"{head}\n{self.fix}" if self.fix else head)


class InputError(ValueError):
    """The sweep cannot run as it is described. The message lists every problem that was found."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        shown = [str(problem) for problem in self.problems[:MAX_SHOWN]]
        if len(self.problems) > MAX_SHOWN:
            shown.append(f"... and {len(self.problems) - MAX_SHOWN} more problems.")
        return "\n\n".join(shown)


def dotted(key: Key) -> str:
    """A key as the user would write it, such as `params.lr` or `where[0]`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key).lstrip(".")


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known name that `word` seems to be a misspelling of."""
    by_lowercase = {name.lower(): name for name in known}
    return next(map(by_lowercase.get, difflib.get_close_matches(word.lower(), by_lowercase, n=1)), None)


def suggest(word: str, known: Iterable[str]) -> str:
    """A fix for a name that is not among `known`: the nearest one, or else all of them."""
    names = list(known)
    if close := nearest(word, names):
        return f"Did you mean `{close}`?"
    return f"Use one of: {', '.join(names)}." if names else "Remove it."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
