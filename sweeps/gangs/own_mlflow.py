"""Gives a trial's own MLflow calls a store in the trial's folder, unless the user has named one.

Left alone, MLflow makes a database in the working folder, which all trials would then fight over. This store
is plain files, one for each rank. The mirror copies what it holds into the trial's run.
"""

import contextlib
import os
import sys
from collections.abc import Mapping

from ..store.trial_folder import TrialFolder

_URI = "MLFLOW_TRACKING_URI"


def store_variables(folder: TrialFolder, rank: int, env: Mapping[str, str]) -> dict[str, str]:
    if env.get(_URI):
        return {}
    return {_URI: (folder.own_mlflow / f"rank-{rank}").as_uri(), "MLFLOW_ALLOW_FILE_STORE": "true"}


class WarmMlflow:
    """For a process that runs one trial after another. MLflow remembers its run and its experiment."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._uris: set[str] = set()
        self._has_been_used = False

    def begin_trial(self, folder: TrialFolder) -> None:
        if os.environ.get(_URI) in self._uris:
            del os.environ[_URI]
        if not (variables := store_variables(folder, self._rank, os.environ)):
            return
        os.environ.update(variables)
        self._uris.add(variables[_URI])
        mlflow = sys.modules.get("mlflow")
        if mlflow and self._has_been_used and mlflow.get_tracking_uri() == variables[_URI]:
            mlflow.set_experiment(experiment_id="0")  # the last trial's is not in this store

    def end_trial(self, folder: TrialFolder) -> None:
        self._has_been_used |= folder.own_mlflow.exists()
        fluent = sys.modules.get("mlflow.tracking.fluent")
        with contextlib.suppress(Exception):  # the user's server may be down
            while fluent and fluent.active_run():
                fluent.end_run()
