"""Keeps MLflow off the network, and MLflow and Optuna off the terminal."""

import contextlib
import os
from collections.abc import Iterator

QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # with its password, at the end of each run
}

IMPATIENT_MLFLOW = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
"""Its own retries block for minutes, and could log a batch twice. The mirror tries again by itself."""


def quiet_mlflow() -> None:
    """Sets MLflow's variables for this process. A user's own timeouts stay."""
    os.environ.update({name: os.environ.get(name, value) for name, value in IMPATIENT_MLFLOW.items()})
    os.environ.update(QUIET_MLFLOW)


@contextlib.contextmanager
def quiet_optuna() -> Iterator[None]:
    """Keeps Optuna from logging each study and trial, for the duration of the block."""
    import optuna

    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)
