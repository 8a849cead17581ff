"""Runs the cases of a file, each as a sweep of its own, on one cluster."""

import itertools
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..driver.observer import Observer
from ..driver.run import run_plan
from ..errors import InputError
from ..folder import SweepFolder
from ..planning.plan import Plan
from ..scheduling import cluster
from .expectations import Expectation, unmet


@dataclass
class CaseResult:
    name: str
    dir: Path
    seconds: float = 0.0
    metrics: dict[str, float] = field(default_factory=dict)
    """Those of its best trial."""
    error: str | None = None
    """Why it failed to run."""
    failures: list[str] = field(default_factory=list)
    """The expectations that it did not meet."""

    @property
    def passed(self) -> bool:
        return not (self.error or self.failures)


def run_cases(
    cases: Mapping[str, tuple[Plan, dict[str, Expectation]]], parent: Path, observer: Observer
) -> list[CaseResult]:
    """A check is about how things stand now, so it gets a new folder under `parent` and reuses nothing."""
    folder = next(path for number in itertools.count(1) if not (path := parent / str(number)).exists())
    results = {name: CaseResult(name, folder / name) for name in cases}
    with cluster.running(next(iter(cases.values()))[0].hardware):
        for name, (plan, _) in cases.items():
            result, began = results[name], time.monotonic()
            try:
                ranked = run_plan(plan, SweepFolder(result.dir), None, False, observer)
            except InputError as error:
                result.error = str(error)
            else:
                if ranked.best:
                    result.metrics = ranked.best.metrics
                else:
                    result.error = next(
                        (trial.error for trial in ranked.trials if trial.error), "no trial completed"
                    )
            result.seconds = time.monotonic() - began
    metrics = {name: result.metrics for name, result in results.items()}
    for name, (_, expectations) in cases.items():
        if not results[name].error:
            results[name].failures = list(unmet(expectations, metrics[name], metrics))
    return list(results.values())
