"""Runs built-in tasks on gangs that the tests share."""

import dataclasses
import functools

from sweeps.core.evaluations import EvaluationPlan
from sweeps.core.scoring.curve import Report
from sweeps.core.task import Target
from sweeps.own.search_spaces import Layout
from sweeps.own.trainables import TASKS
from tests.support import Gang

from . import injection

ONE_RUNG = EvaluationPlan(rungs=(40,))
"""One evaluation in mid-training shows that evaluating disturbs nothing."""
_MOST_WARM_RANKS = 8


class Runner:
    """Runs trials, and keeps the gangs that it used last warm, each for its backend and layout."""

    def __init__(self, folder, start_forkserver=None):
        self.folder, self.count, self._start_forkserver = folder, 0, start_forkserver
        self._gangs = {}

    def prepare(self, task, params, backend="deepspeed", layout=None):
        target = Target(backend, layout or Layout(), "cpu")
        return TASKS[task].prepare(TASKS[task].params(**params), target, self.folder / "cache").inputs

    def run(self, task, params, backend, layout, bad_steps=(), patches=None, counts=False, **options):
        """Trains. `patches` are set on the ranks, by dotted name. `counts` writes `operations.json`."""
        train = functools.partial(injection.train, bad_steps=bad_steps, patches=patches or {}, counts=counts)
        return self.call(train, task, params, backend, layout, **options)

    def call(self, function, task, params, backend, layout, new_ranks=False, **options):
        """Calls `function(trial, task, inputs)` on each rank."""
        on_rank = functools.partial(function, task=task, inputs=self.prepare(task, params, backend, layout))
        self.count += 1
        options = {"dir": self.folder / f"run-{self.count}", "evaluations": ONE_RUNG} | options
        outcome = self._gang(backend, layout, new_ranks).run(params | {"on_rank": on_rank}, layout, **options)
        assert outcome.ended.error is None, outcome.ended.error
        return outcome

    def _gang(self, backend, layout, new_ranks):
        key = backend, dataclasses.replace(layout, zero=0, sequence=False)  # these two need no other ranks
        if new_ranks and key in self._gangs:
            self._end(key)
        gang = self._gangs.pop(key, None)
        while sum(other.size for other in self._gangs.values()) + layout.ranks > _MOST_WARM_RANKS:
            self._end(next(iter(self._gangs)))
        settings = {"silence": 120, "reuse_ranks": True, "forkserver": self._start_forkserver()}
        self._gangs[key] = gang or Gang(injection.call, layout.ranks, self.folder, **settings)
        return self._gangs[key]

    def _end(self, key):
        self._gangs.pop(key).coordinator.close()

    def close(self):
        for key in list(self._gangs):
            self._end(key)


def repeatable(outcome):
    """The reported values that do not depend on the clock or on the process."""
    steps = [
        {
            name: value
            for name, value in report.metrics.items()
            if not name.endswith(("_second", "_seconds", "_mb"))
        }
        for report in outcome.of(Report)
        if "held_weights" not in report.metrics
    ]
    assert any(steps)
    return list(filter(None, steps))
