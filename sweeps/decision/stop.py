"""`sweep stop`: asks a running sweep's driver to stop it, or one of its trials."""

from ..core.errors import InputError, Problem
from ..results import Results, TrialResult


def ask_to_stop(results: Results, trial: TrialResult | None) -> None:
    """Returns at once. Raises InputError if the sweep is not running."""
    if not results.details.folder.is_locked():
        raise InputError(Problem(f"the sweep in {results.dir} is not running", "There is nothing to stop."))
    results.details.folder.request_stop(trial.id if trial else None)
