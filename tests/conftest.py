import os

import pytest
from hypothesis import settings

from sweeps.core.quiet import QUIET_MLFLOW
from sweeps.scheduling import cluster

os.environ.update(QUIET_MLFLOW, HF_HUB_DISABLE_TELEMETRY="1")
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


@pytest.fixture(scope="module")
def ray_cluster(request):
    """An embedded Ray that a module's sweeps share. Its resources are the module's RESOURCES."""
    resources = getattr(request.module, "RESOURCES", '{"CPU": 2, "GPU": 0, "NPU": 0}')
    with cluster.environment({"RAY_OVERRIDE_RESOURCES": resources}), cluster.running(cluster.find_hardware()):
        yield
