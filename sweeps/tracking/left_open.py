"""Closes the MLflow runs that a driver left `RUNNING` when it died, for `sweep stop` and `sweep ui`.

It uploads nothing, since only a run knows all the secrets to hide. The next run copies what is missing.
"""

import contextlib
from collections.abc import Callable

from ..core.errors import InputError
from ..core.quiet import quiet_mlflow
from ..core.secrets.redaction import Redactor
from ..core.state import Status, TrialState
from ..results import Results
from ..store.journal import Journal
from ..store.project import identity_of
from . import local_store
from .names import parent_status, trial_status

_CLOSED = "closed"
"""A `sweep.version` that no trial has. So the next run writes the trial again, and reopens its run."""


def close_left_open(results: Results, note: Callable[[str], None]) -> int:
    """Returns how many runs it closed. A running sweep's stay open, and a failure is only noted."""
    folder = results.details.folder
    is_in_folder = results.tracking_uri == folder.tracking_uri
    is_shared = results.details.manifest.settings.storage.tracking
    if folder.is_locked() or (is_shared and identity_of(folder, results.details.manifest).copied_from):
        return 0  # on a server, the runs of a copy are still the original's
    try:
        if is_in_folder and not local_store.has_open_runs(folder):
            return 0
        with contextlib.ExitStack() as stack:
            # Taking it from a driver that is only suspended would end that.
            if folder.is_writable() and folder.lock.is_surely_free():
                stack.enter_context(folder.locked(note, is_brief=True))
            if is_in_folder:
                folder.require_writable()
                local_store.drop_stale_lock(folder)
                local_store.allow_missing_locks(folder)
            return _close(Results.load(results.dir), results.tracking_uri)
    except Exception as error:
        said = error.problems[0].cause if isinstance(error, InputError) else str(error).strip() or repr(error)
        cause = Redactor()(said.splitlines()[0])[:300].rstrip(".")
        note(f"MLflow's runs could not be checked and closed: {cause}.")
        return 0


def _close(results: Results, uri: str) -> int:
    quiet_mlflow()
    from mlflow import MlflowClient

    client, closed = MlflowClient(uri, uri), 0
    if (experiment := client.get_experiment_by_name(results.details.manifest.settings.experiment)) is None:
        return 0
    stored = Journal(results.details.folder.journal).trials
    condition = f"tags.`sweep.uid` = '{results.details.manifest.uid}' AND attributes.status = 'RUNNING'"
    while runs := client.search_runs([experiment.experiment_id], condition):
        for run in runs:
            run_id, tags, closed = run.info.run_id, run.data.tags, closed + 1
            if "sweep.trial" not in tags:
                client.set_terminated(run_id, parent_status(results))
                continue
            status = trial.status if (trial := stored.get(tags["sweep.trial"])) else Status()
            if status.state is TrialState.RUNNING:
                status.suspend()
            client.set_tag(run_id, "state", status.state.value)
            if "sweep.version" in tags:  # without one, it lacks its parameters too
                client.set_tag(run_id, "sweep.version", _CLOSED)
            client.set_terminated(run_id, *trial_status(status))
        if not runs.token:
            break
    return closed
