"""One run of a planned sweep, from taking the folder's lock to closing its mirrors."""

import contextlib
import errno
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..core.optuna_logging import quiet_optuna
from ..gangs.setup_commands import run_setup
from ..planning.plan import Plan
from ..results import Results
from ..scheduling import cluster, survey
from ..store.folder import SweepFolder
from ..store.journal import StoredTrial
from ..tracking.mirror import Mirror, mirrors_of
from .backlog import OnChange, take_stock
from .charter import Nurseries, is_folder_shared, make_charter
from .conductor import Conductor
from .courier import Courier
from .driver_log import logging_to
from .fitting import Fitting
from .interrupts import Interrupts
from .ledger import Ledger
from .limits import full_disk
from .observer import Observer
from .probe import Probe, Sounding


class Run:
    """A sweep whose folder is locked, and whose missing trials are known."""

    def __init__(
        self,
        ledger: Ledger,
        on_change: OnChange | None,
        retry_failed: bool,
        observer: Observer,
        is_mirrored: bool,
    ) -> None:
        plan, folder = ledger.plan, ledger.folder
        self._ledger, self._observer = ledger, observer
        self._is_shared = is_folder_shared(plan, folder, ledger.store)
        self._missing = take_stock(ledger, on_change, retry_failed, observer.note)
        ledger.update_manifest()
        observer.begin(Results.load(folder.shown))
        self.mirrors: list[Mirror] = mirrors_of(plan, folder, observer.note) if is_mirrored else []
        for stored in ledger.record.trials.values():  # mends what a crash or a lost server left out
            self._mirror(stored)
        memory = survey.rank_memory(plan.resolver.device) if plan.settings.parallel == "auto" else None
        self._fitting = Fitting(plan, memory)
        courier = Courier(ledger.store, not self._is_shared)
        self.conductor = Conductor(ledger, self._missing, self._fitting, courier, observer, self._mirror)

    def _mirror(self, stored: StoredTrial) -> None:
        for mirror in self.mirrors:
            mirror.update(stored)

    def ready(self, nursery: str | None, may_probe: bool = True) -> None:
        """The cluster must be running. A probe needs Tune to itself."""
        from ..scheduling.tickets import run_work

        plan, folder, conductor = self._ledger.plan, self._ledger.folder, self.conductor
        conductor.charter = make_charter(
            plan, self._ledger.store, self._is_shared, conductor.agenda.policy.prunes, nursery
        )
        trial = next((one.trial for one in self._missing if not one.status.checkpoint), plan.example)
        contenders = (
            self._fitting.contenders(trial) if may_probe and self._fitting.is_auto and self._is_shared else []
        )
        if len(contenders) < 2:
            return
        self._observer.note(f"Probing {len(contenders)} layouts.")
        soundings = [Sounding(trial, fit) for fit in contenders]
        with tempfile.TemporaryDirectory(prefix="probe-", dir=folder.path) as scratch:
            run_work(Probe(plan, conductor.charter, soundings, Path(scratch), folder.cache, saves=False))
        for sounding in soundings:
            if sounding.pace:
                self._fitting.note_pace(sounding.fit.layout, sounding.pace)
            elif sounding.ended and sounding.ended.fault == "memory":
                self._fitting.note_too_big(self._fitting.estimate(trial, sounding.fit))
        conductor.agenda.refit()


@contextlib.contextmanager
def opened(
    plan: Plan,
    folder: SweepFolder,
    observer: Observer,
    on_change: OnChange | None = None,
    retry_failed: bool = False,
    is_mirrored: bool = False,
) -> Iterator[Run]:
    with folder.locked(), quiet_optuna():
        for note in plan.notes:
            observer.note(str(note))
        run = Run(Ledger(plan, folder), on_change, retry_failed, observer, is_mirrored)
        try:
            yield run
        finally:
            run.conductor.abandon()


def set_up(plan: Plan, log: Path) -> None:
    """Raises InputError."""
    settings, job = plan.settings, plan.trainable.entry().job
    for words in settings.setup:
        run_setup(
            words, job.python if job else settings.python, plan.resolver.fixed, settings.env, plan.cwd, log
        )


def run_plan(
    plan: Plan,
    folder: SweepFolder,
    observer: Observer,
    on_change: OnChange | None = None,
    retry_failed: bool = False,
    is_mirrored: bool = True,
) -> Results:
    """Runs what is missing. An interrupt is raised again once the trials have been put away."""
    plan.trainable.entry()  # refuses a function that cannot be sent, before anything is written
    with (
        _naming_a_full_disk(folder),
        Interrupts() as interrupts,
        opened(plan, folder, observer, on_change, retry_failed, is_mirrored) as run,
        logging_to(folder.driver_log),
        contextlib.ExitStack() as closing,
    ):
        for mirror in run.mirrors:  # they finish while Ray shuts down
            closing.callback(mirror.wait, run.conductor.budget.deadline)
        try:
            if not run.conductor.is_done:
                set_up(plan, folder.setup_log)
                nursery = closing.enter_context(Nurseries()).of(plan)
                closing.enter_context(cluster.running(plan.hardware))
                _schedule(run, interrupts, nursery)
        finally:
            run.conductor.abandon()
            results = Results.load(folder.shown)
            for mirror in run.mirrors:
                mirror.wind_up(results, lambda: observer.page(results))
    if interrupts.count or run.conductor.is_interrupted:
        raise KeyboardInterrupt
    if run.conductor.refusal:
        raise run.conductor.refusal
    return Results.load(folder.shown)


def _schedule(run: Run, interrupts: Interrupts, nursery: str | None) -> None:
    from ..scheduling.tickets import run_work

    interrupts.install(None)
    for mirror in run.mirrors:
        mirror.start()  # not sooner: its thread would see the private HOME that Ray starts under
    run.ready(nursery)
    interrupts.install(run.conductor.interrupt)
    run_work(run.conductor)


@contextlib.contextmanager
def _naming_a_full_disk(folder: SweepFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if any(f"[Errno {number}]" in str(error) for number in (errno.ENOSPC, errno.EDQUOT)):  # Tune wraps it
            raise full_disk(folder.path) from None
        raise
