"""`sweep check`, from choosing the cases to their verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError, Problem
from ..driver.observer import Observer
from ..planning.source import SweepSource
from ..scheduling import cluster
from ..store.outputs import check_file
from .baselines import BASELINES_MARK, Baselines, default_environment
from .cases import CaseResult, judge, run_cases
from .selection import cases_of, select


@dataclass(frozen=True)
class CheckOptions:
    dir: Path | None
    only: Sequence[str] | None
    skip: Sequence[str]
    baselines: Path
    environment: str | None
    updates_baselines: bool


def check(source: SweepSource, options: CheckOptions, observer: Observer) -> list[CaseResult]:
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
