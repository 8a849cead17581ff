import contextlib
import gc
import os
import signal
import sqlite3
from unittest import mock

import pytest
from hypothesis import settings

from sweeps.core.quiet import QUIET_MLFLOW
from sweeps.scheduling import cluster

os.environ.update(QUIET_MLFLOW, HF_HUB_DISABLE_TELEMETRY="1")
for number in (signal.SIGINT, signal.SIGHUP):
    if (
        signal.getsignal(number) == signal.SIG_IGN
    ):  # as under nohup, and the tests' processes would inherit it
        signal.signal(number, lambda *_: None)
gc.set_threshold(100_000)  # as the command does: torch and MLflow bring millions of objects to walk
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test runs in a folder with an awkward name, on 2 cores and no accelerator, with an empty cache."""
    folder = tmp_path / "it's a 100% 文件夹"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("SWEEP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 0, "NPU": 0}')
    return folder


@pytest.fixture(scope="session", autouse=True)
def mlflow_tables_made_once():
    """MLflow's migrations take over a second for each new store, so later ones are copies of the first."""
    from mlflow.store.db import utils

    migrate, empty = utils._initialize_tables, sqlite3.connect(":memory:", check_same_thread=False)

    def make_tables(engine):
        if engine.name != "sqlite" or not utils._is_empty_database(engine):
            return migrate(engine)
        if not empty.execute("SELECT 1 FROM sqlite_master").fetchone():
            migrate(engine)
            with contextlib.closing(engine.raw_connection()) as store:
                return store.driver_connection.backup(empty)
        with contextlib.closing(engine.raw_connection()) as store:
            return empty.backup(store.driver_connection)

    with contextlib.closing(empty), mock.patch.object(utils, "_initialize_tables", make_tables):
        yield


@pytest.fixture(scope="module")
def ray_cluster(request):
    """An embedded Ray that a module's sweeps share. Its resources are the module's RESOURCES."""
    resources = getattr(request.module, "RESOURCES", '{"CPU": 2, "GPU": 0, "NPU": 0}')
    with cluster.environment({"RAY_OVERRIDE_RESOURCES": resources}), cluster.running(cluster.find_hardware()):
        yield
