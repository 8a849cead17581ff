"""What has changed since a sweep's last run, how that is put to the user, and what becomes of a trial."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ...core.errors import InputError, Problem, counted
from ...core.scoring.curve import Report
from ...core.state import Status, TrialState
from ...file.settings import Settings
from ...own.search_spaces import canonical, flatten, show
from ...store.journal import Definition
from ..sweep_trial import SweepTrial

OnChange = Literal["keep", "redo"]

CHOOSE = (
    "Add `--on-change keep` to keep their results, or `--on-change redo` to run them again "
    "(from Python, `on_change=...`)."
)
_MAX_SHOWN = 80


@dataclass
class Revision:
    """What is to become of a stored trial."""

    trial: SweepTrial
    then: Definition
    """What it is stored under."""
    status: Status
    is_changed: bool = False
    is_anew: bool = False
    told: str | None = None
    """What the user is told of it."""
    last_report: Report | None = None
    """One to add to its curve."""

    def revise(self, told: str | None = None) -> None:
        self.is_changed, self.told = True, told or self.told

    def set_aside(self, why: str) -> None:
        self.status, self.is_anew = Status(), True
        self.revise(f"to run again, since {why}")


def has_work(status: Status) -> bool:
    """Whether anything is lost if the trial starts again."""
    return status.state is not TrialState.FAILED and (status.is_final or status.checkpoint is not None)


def change_refusal(names: set[str], trials: int, fix: str = CHOOSE) -> InputError:
    """The error that asks the user to decide, since these files or variables have changed."""
    cause = f"{' and '.join(sorted(names))} changed since {counted(trials, 'trial')} of this sweep ran"
    return InputError(Problem(cause, fix))


def differences(before: Settings, now: Settings) -> Iterator[str]:
    """A line for each key that has been edited since the last run."""
    old, new = flatten(before.to_json()), flatten(now.to_json())
    for key in dict.fromkeys([*old, *new]):
        if _plain(old.get(key)) != _plain(new.get(key)):
            yield f"  {key}: {_shown(old, key)} -> {_shown(new, key)}"


def _shown(values: dict[str, Any], key: str) -> str:
    text = show(values[key]) if key in values else "not set"
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."


def _plain(value: Any) -> str:
    return canonical(None if value == {} else value)
