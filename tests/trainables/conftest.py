import contextlib
import functools

import pytest

from sweeps.gangs.environment import LOOPBACK, node_environment
from sweeps.gangs.forkserver import forkserver

from .running import Runner


@pytest.fixture(scope="session")
def forkserver_of():
    env = node_environment({}, "cpu", LOOPBACK, 1)
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda backend: stack.enter_context(forkserver("causal_lm", backend, env)))


@pytest.fixture(scope="module")
def runner(tmp_path_factory, forkserver_of):
    runner = Runner(tmp_path_factory.mktemp("runs"), forkserver_of)
    yield runner
    runner.close()
