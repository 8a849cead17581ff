"""Ranks that are forked from the forkserver, against fresh ones."""

import psutil
import pytest

from sweeps.core.messages import Ended, Entry
from sweeps.gangs.environment import LOOPBACK, node_environment
from sweeps.gangs.forkserver import forkserver
from sweeps.own.search_spaces import Layout
from tests.support import Gang, is_gone, wait_until
from tests.sweeps import functions

from .running import repeatable

TASK = "pair_classification"
PARAMS = {
    "model": {"layers": 1, "hidden": 32, "heads": 2},
    "data": "generated",
    "steps": 3,
    "log_interval": 1,
}


@pytest.mark.heavy
def test_a_forked_rank_trains_fails_and_ends_as_a_fresh_one_does(runner):
    layout = Layout(tensor=2)
    inputs = runner.prepare(TASK, PARAMS, layout=layout)
    with forkserver(TASK, "deepspeed", node_environment({}, "cpu", LOOPBACK, 1)) as address:
        with Gang(Entry(task=TASK), 2, ".", forkserver=address) as gang:
            forked = gang.run(PARAMS, layout, inputs)
        with Gang(functions.descend, 2, ".", forkserver=address, silence=3, reuse_ranks=True) as gang:
            healthy = gang.run()
            facts = [functions.facts(healthy.dir, rank) for rank in range(2)]
            assert [
                (one["torch"], "forkserver import" in psutil.Process(one["pid"]).cmdline()[3])
                for one in facts
            ] == [(True, True)] * 2
            assert "rank 1 was ended by signal 9" in gang.run({"fault": "kill"}).ended.error
            assert wait_until(lambda: all(is_gone(one["pid"]) for one in facts))
            assert "in descend" in (gang.run({"fault": "hang"}).dir / "rank-1.log").read_text()
    with Gang(Entry(task=TASK), 2, ".", forkserver=address) as gang:
        fresh = gang.run(PARAMS, layout, inputs)
    assert (forked.ended, fresh.ended) == (Ended(), Ended())
    assert repeatable(forked) == repeatable(fresh) != []
