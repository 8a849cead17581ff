"""MLflow's words for ours: the names of metrics, parameters and tags, and the statuses of runs."""

import functools
import re

from ..core.state import Status, TrialState
from ..own.search_spaces import stable_hash
from ..results import Results

MAX_NAME = 250


@functools.lru_cache(maxsize=4096)
def mlflow_name(name: str) -> str:
    """`name` if MLflow takes it, or else a legal one that is still distinct."""
    legal = re.sub(r"[^\w.\- :/]", "_", name)
    legal = "/".join("_" if part in ("", ".", "..") else part for part in legal.split("/"))
    legal = f"_{legal}" if legal.startswith("..") else legal
    return name if legal == name and len(name) <= MAX_NAME else f"{legal[:200]}_{stable_hash(name)[:6]}"


_STATUSES = {TrialState.COMPLETED: "FINISHED", TrialState.DIVERGED: "FAILED", TrialState.FAILED: "FAILED"}


def trial_status(status: Status) -> tuple[str, int | None]:
    """The status of a trial's run, and its end in milliseconds. Its `state` tag tells more."""
    return _STATUSES.get(status.state, "KILLED"), int(status.spans[-1][2] * 1000) if status.spans else None


def parent_status(results: Results) -> str:
    """That of the sweep's own run, which is finished once every trial has, or the search has ended."""
    is_whole = results.details.manifest.ended or all(trial.is_finished for trial in results.trials)
    return ("FINISHED" if results.best else "FAILED") if is_whole else "KILLED"
