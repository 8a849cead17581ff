"""Finds what has changed under a stored trial: its code, its data, or another thing that is watched."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Literal

from ..core.errors import InputError, Problem, counted
from ..core.state import TrialState
from ..core.task import ABSENT, Prepared
from ..store.journal import Definition, StoredTrial

OnChange = Literal["keep", "redo"]

CHOOSE = (
    "Add `--on-change keep` to keep their results, or `--on-change redo` to run them again "
    "(from Python, `on_change=...`)."
)


def differing(then: Mapping[str, str], now: Mapping[str, str]) -> set[str]:
    return {name for name in then.keys() | now.keys() if then.get(name) != now.get(name)}


def outputs(stored: Iterable[StoredTrial]) -> dict[str, str]:
    """The named files that were not there when a trial ran well. It writes them, so they stay `ABSENT`."""
    return {
        name: ABSENT
        for trial in stored
        if trial.status.attempts and trial.status.state is not TrialState.FAILED
        for name, found in (trial.definition.watched or {}).items()
        if found == ABSENT
    }


def without_outputs(prepared: Prepared, written: Mapping[str, str]) -> Prepared:
    watched = {name: written.get(name, found) for name, found in prepared.watched.items()}
    return dataclasses.replace(prepared, watched=watched)


def changes(stored: Definition, now: Prepared) -> set[str]:
    """By the names that the user is shown. Format 1 has no record of what is `watched`: no change."""
    watched = set() if stored.watched is None else differing(stored.watched, now.watched)
    return differing(stored.fingerprint, now.fingerprint) | watched


def change_refusal(names: set[str], trials: int, fix: str = CHOOSE) -> InputError:
    cause = f"{' and '.join(sorted(names))} changed since {counted(trials, 'trial')} of this sweep ran"
    return InputError(Problem(cause, fix))
