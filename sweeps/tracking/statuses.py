"""The status with which an MLflow run ends. Its `state` tag tells apart the states that share one."""

from ..core.state import Status, TrialState
from ..results import Results

_STATUSES = {TrialState.COMPLETED: "FINISHED", TrialState.DIVERGED: "FAILED", TrialState.FAILED: "FAILED"}


def trial_status(status: Status) -> tuple[str, int | None]:
    """That of a trial's run, and when it ended, in milliseconds."""
    return _STATUSES.get(status.state, "KILLED"), int(status.spans[-1][2] * 1000) if status.spans else None


def parent_status(results: Results) -> str:
    return ("FINISHED" if results.best else "FAILED") if results._is_whole else "KILLED"
