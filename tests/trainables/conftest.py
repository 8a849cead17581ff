import contextlib
import functools
from unittest import mock

import pytest
import torch

from sweeps.gangs import forkserver
from sweeps.gangs.environment import LOOPBACK, node_environment
from sweeps.own import own_program

from . import preloading
from .running import Runner


@pytest.fixture(scope="session")
def start_forkserver():
    """A function that gives the forkserver's address, and starts it at the first call."""
    env = node_environment({}, "cpu", LOOPBACK, 1)

    def program(module, *arguments):
        return own_program(preloading.__name__, *arguments)

    with contextlib.ExitStack() as stack:

        def start():
            with mock.patch.object(forkserver, "own_program", program):
                return stack.enter_context(forkserver.forkserver("causal_lm", "deepspeed", env))

        yield functools.cache(start)


@pytest.fixture(scope="package")
def runner(tmp_path_factory, start_forkserver):
    with contextlib.closing(Runner(tmp_path_factory.mktemp("runs"), start_forkserver)) as runner:
        yield runner


@pytest.fixture(scope="package", autouse=True)
def one_thread():
    """The models are tiny, and a second thread would spin on a core that the ranks need."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
