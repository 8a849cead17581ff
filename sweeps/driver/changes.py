"""What is put to the user when the code or the data has changed under stored trials."""

from typing import Literal

from ..core.errors import InputError, Problem, counted
from ..core.state import Status, TrialState

OnChange = Literal["keep", "redo"]

CHOOSE = (
    "Add `--on-change keep` to keep their results, or `--on-change redo` to run them again "
    "(from Python, `on_change=...`)."
)


def has_work(status: Status) -> bool:
    """Whether anything is lost if the trial starts again."""
    return status.state is not TrialState.FAILED and (status.is_final or status.checkpoint is not None)


def change_refusal(names: set[str], trials: int, fix: str = CHOOSE) -> InputError:
    cause = f"{' and '.join(sorted(names))} changed since {counted(trials, 'trial')} of this sweep ran"
    return InputError(Problem(cause, fix))
