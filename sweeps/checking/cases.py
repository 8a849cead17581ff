"""`sweep check`: runs each case as a sweep of its own, as many at once as the devices hold."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError, Problem
from ..driver.controller import Controller
from ..driver.interrupts import Interrupts
from ..driver.observer import Observer
from ..driver.run import RunOptions
from ..planning.plan import Plan
from ..planning.source import SweepSource
from ..results import Results, TrialResult
from ..scheduling import cluster
from ..scheduling.driver_log import logging_to
from ..scheduling.gang_config import Forkservers
from ..scheduling.run import opened, set_up, tune_job
from ..scheduling.tune_job import TuneJob
from ..store.folder import SweepFolder
from ..store.outputs import check_file
from .expectations import BASELINE, BASELINES_MARK, Baselines, default_environment, findings
from .selection import Case, cases_of, select


@dataclass
class CaseResult:
    name: str
    dir: Path | None = None
    seconds: float = 0.0
    metrics: dict[str, float] = field(default_factory=dict)
    """Those of its best trial."""
    error: str | None = None
    """Why it failed to run."""
    failures: list[str] = field(default_factory=list)
    """The expectations that it did not meet."""
    improvements: list[str] = field(default_factory=list)
    skipped: str | None = None

    @property
    def has_failed(self) -> bool:
        return bool(self.error or self.failures)


class _CaseObserver:
    """Several cases run at once, so each line names its own."""

    def __init__(self, name: str, observer: Observer) -> None:
        self._name, self._observer = name, observer

    def note(self, text: str) -> None:
        self._observer.note(f"{self._name}: {text}")

    def begin(self, results: Results) -> None:
        pass

    def update(self, trial: TrialResult) -> None:
        if trial.is_finished:
            self.note(f"{trial.name} {trial.outcome}" if trial.point else trial.outcome)


class _OpenCase(NamedTuple):
    controller: Controller
    job: TuneJob
    stack: contextlib.ExitStack


class _Matrix:
    def __init__(
        self, plans: Mapping[str, Plan], cases: Mapping[str, Case], folder: Path, observer: Observer
    ) -> None:
        self._plans, self._cases, self._folder, self._observer = plans, cases, folder, observer
        self._waiting = list(plans)
        self._open: dict[str, _OpenCase] = {}
        self._forkservers = Forkservers()
        self.results: dict[str, CaseResult] = {}

    def set_up(self) -> None:
        """Cases that have the same set-up share one run of it."""
        errors: dict[str, str | None] = {}
        for name, plan in self._plans.items():
            if (key := repr([plan.settings.setup, plan.cwd])) not in errors:
                try:
                    set_up(plan, self._folder / "setup.log")
                    errors[key] = None
                except InputError as error:
                    errors[key] = str(error)
            if errors[key]:
                self._waiting.remove(name)
                self.results[name] = CaseResult(name, error=errors[key])

    def open_jobs(self) -> list[TuneJob]:
        """Closes the cases that are done, starts those whose needs are met, and returns the open ones."""
        for name in [name for name, case in self._open.items() if case.controller.is_done]:
            self._close(name)
        while name := next(
            (one for one in self._waiting if self.results.keys() >= {*self._cases[one].needs}), ""
        ):
            self._waiting.remove(name)
            self._start(name)
        return [case.job for case in self._open.values()]

    def _start(self, name: str) -> None:
        if broken := next((need for need in self._cases[name].needs if self.results[need].error), None):
            self.results[name] = CaseResult(name, error=f"it needs {broken}, which failed to run")
            return
        try:
            with contextlib.ExitStack() as stack:
                folder, observer = SweepFolder(self._folder / name), _CaseObserver(name, self._observer)
                controller = stack.enter_context(opened(self._plans[name], folder, observer, RunOptions()))
                job = tune_job(controller, self._forkservers.of(self._plans[name]))
                self._open[name] = _OpenCase(controller, job, stack.pop_all())
        except InputError as error:
            self.results[name] = CaseResult(name, error=str(error))

    def _close(self, name: str) -> None:
        controller, _, stack = self._open.pop(name)
        stack.close()
        ranked = Results.load(self._folder / name)
        result = self.results[name] = CaseResult(
            name, ranked.dir, sum(trial.seconds for trial in ranked.trials)
        )
        errors = [
            str(controller.halt.refusal or ""),
            *(trial.error for trial in ranked.trials),
            "no trial completed",
        ]
        result.metrics = ranked.best.metrics if ranked.best else {}
        result.error = None if ranked.best else next(filter(None, errors))

    def close(self) -> None:
        with self._forkservers:
            for name in list(self._open):
                self._close(name)


def run_cases(
    plans: Mapping[str, Plan], cases: Mapping[str, Case], parent: Path, observer: Observer
) -> dict[str, CaseResult]:
    """A check is about how things stand now, so it gets a new folder under `parent` and reuses nothing."""
    from ..scheduling.tuning import run_jobs

    folder = _new_folder(parent)
    matrix = _Matrix(plans, cases, folder, observer)
    with Interrupts(), logging_to(folder / "driver.log"):
        matrix.set_up()
        with cluster.running(next(iter(plans.values())).hardware), contextlib.closing(matrix):
            if matrix.open_jobs():
                run_jobs(matrix.open_jobs)
    return matrix.results


def _new_folder(parent: Path) -> Path:
    """With the first number that no other check has, also one that starts at the same instant."""
    number = 1
    with SweepFolder(parent).writing("Choose another with `--dir`."):
        parent.mkdir(parents=True, exist_ok=True)
        while True:
            with contextlib.suppress(FileExistsError):
                (folder := parent / str(number)).mkdir()
                return folder
            number += 1


def judge(
    results: Mapping[str, CaseResult], cases: Mapping[str, Case], baselines: Baselines, updates: bool
) -> None:
    """Fills in the failures and improvements of the cases that ran."""
    metrics = {name: result.metrics for name, result in results.items()}
    for name, result in results.items():
        if result.error:
            continue
        expectations = cases[name].expectations
        if updates:
            held = [metric for metric, expected in expectations.items() if expected.reference == BASELINE]
            baselines.update(
                name, {metric: result.metrics[metric] for metric in held if metric in result.metrics}
            )
        found = findings(expectations, result.metrics, metrics, baselines.of(name))
        result.failures = [one.text for one in found if one.kind == "failure"]
        result.improvements = [one.text for one in found if one.kind == "improvement"]


@dataclass(frozen=True)
class CheckOptions:
    dir: Path | None
    only: Sequence[str] | None
    skip: Sequence[str]
    baselines: Path
    environment: str | None
    updates_baselines: bool


def check(source: SweepSource, options: CheckOptions, observer: Observer) -> list[CaseResult]:
    """Chooses the cases, runs them, and gives their verdicts. Raises InputError."""
    hardware = cluster.find_hardware()
    cases = cases_of(source, hardware)
    if not cases:
        fix = "Name them under `cases`, each with its overrides and what it `expect`s."
        raise InputError(*source.document.placed([Problem("there are no cases to check", fix, ("cases",))]))
    chosen, skipped = select(cases, options.only, options.skip)
    results = {name: CaseResult(name, skipped=reason) for name, reason in skipped.items()}
    if plans := source.case_plans(hardware, chosen, to_run=True):
        first = plans[chosen[0]]
        baselines = Baselines(
            options.baselines, options.environment or default_environment(first.resolver.device)
        )
        if options.updates_baselines:
            check_file(baselines.path, BASELINES_MARK)
        for note in source.notes:
            observer.note(note)
        ran = run_cases(plans, cases, options.dir or Path(f"{first.default_dir}-check"), observer)
        judge(ran, cases, baselines, options.updates_baselines)
        if options.updates_baselines:
            observer.note(f"The baselines for `{baselines.environment}` are in {baselines.path}.")
        results |= ran
    return [results[name] for name in cases if name in results]
