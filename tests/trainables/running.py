"""Runs built-in tasks on gangs that the tests share."""

from sweeps.core.scoring.curve import Report
from sweeps.core.task import Target
from sweeps.own.search_spaces import Layout
from tests.support import Gang
from trainables import TASKS

from . import injection


class Runner:
    """Keeps the last gang warm, for as long as the backend and the size stay the same."""

    def __init__(self, folder, forkserver_of=None):
        self.folder, self.count, self._forkserver_of = folder, 0, forkserver_of
        self._key = self._gang = None

    def prepare(self, task, params, backend="deepspeed", layout=None):
        target = Target(backend, layout or Layout(), "cpu")
        return TASKS[task].prepare(TASKS[task].params(**params), target, self.folder / "cache").inputs

    def run(self, task, params, backend, layout, bad_steps=(), patches=None, counts=False, **options):
        """`patches` are values to put in on the ranks, by dotted name. `counts` writes `operations.json`."""
        if self._key != (backend, layout.ranks):
            self.close()
            self._key, self._gang = (
                (backend, layout.ranks),
                Gang(
                    injection.train,
                    layout.ranks,
                    self.folder,
                    silence=120,
                    reuse_ranks=True,
                    forkserver=self._forkserver_of(backend),
                ),
            )
        self.count += 1
        given = {"task": task, "inputs": self.prepare(task, params, backend, layout), "bad_steps": bad_steps}
        given |= {"patches": patches or {}, "counts": counts}
        outcome = self._gang.run(
            params | given, layout, **{"dir": self.folder / f"run-{self.count}", **options}
        )
        assert outcome.ended.error is None, outcome.ended.error
        return outcome

    def close(self):
        if self._gang:
            self._gang.coordinator.close()
        self._key = self._gang = None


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
    return list(filter(None, steps))
