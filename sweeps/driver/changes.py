"""Finds what has changed under a stored trial: its code, its data, or another thing that is watched."""

from collections.abc import Mapping
from typing import Literal

from ..core.errors import InputError, Problem, counted
from ..core.task import Prepared
from ..store.journal import Definition

OnChange = Literal["keep", "redo"]


def _differing(then: Mapping[str, str], now: Mapping[str, str]) -> set[str]:
    return {name for name in then.keys() | now.keys() if then.get(name) != now.get(name)}


def changes(stored: Definition, now: Prepared) -> set[str]:
    """By the names that the user is shown."""
    return _differing(stored.fingerprint, now.fingerprint)


def change_refusal(names: set[str], trials: int) -> InputError:
    return InputError(
        Problem(
            f"{' and '.join(sorted(names))} changed since {counted(trials, 'trial')} of this sweep ran",
            "Add `--on-change keep` to keep their results, or `--on-change redo` to run them again "
            "(from Python, `on_change=...`).",
        )
    )
