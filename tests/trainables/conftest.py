import contextlib
import functools

import pytest

from sweeps.gangs.environment import LOOPBACK, node_environment
from sweeps.gangs.nursery import nursery

from .running import Runner


@pytest.fixture(scope="session")
def nursery_of():
    env = node_environment({}, "cpu", LOOPBACK, 1)
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda backend: stack.enter_context(nursery("causal_lm", backend, env)))


@pytest.fixture(scope="module")
def runner(tmp_path_factory, nursery_of):
    runner = Runner(tmp_path_factory.mktemp("runs"), nursery_of)
    yield runner
    runner.close()
