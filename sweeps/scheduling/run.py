"""One run of a planned sweep, from taking the folder's lock to closing its mirrors."""

import contextlib
import errno
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..core.optuna_logging import quiet_optuna
from ..driver.auto_layout import AutoLayout
from ..driver.controller import Controller
from ..driver.file_sync import FileSync
from ..driver.interrupts import Interrupts
from ..driver.limits import full_disk
from ..driver.observer import Observer
from ..driver.probe import Probe, ProbeResult
from ..driver.registry import TrialRegistry
from ..driver.resume import OnChange, reconcile
from ..gangs.setup_commands import run_setup
from ..planning.plan import Plan
from ..results import Results
from ..store.folder import SweepFolder
from ..store.journal import StoredTrial
from ..tracking.mirror import Mirror, mirrors_of
from . import cluster, node_info
from .driver_log import logging_to
from .gang_config import Forkservers, is_folder_shared, make_gang_config


class Run:
    """A sweep whose folder is locked, and whose missing trials are known."""

    def __init__(
        self,
        registry: TrialRegistry,
        on_change: OnChange | None,
        retry_failed: bool,
        observer: Observer,
        is_mirrored: bool,
    ) -> None:
        plan, folder = registry.plan, registry.folder
        self._registry, self._observer = registry, observer
        self._is_shared = is_folder_shared(plan, folder, registry.store)
        self._missing = reconcile(registry, on_change, retry_failed, observer.note)
        registry.update_manifest()
        observer.begin(Results.load(folder.shown))
        self.mirrors: list[Mirror] = mirrors_of(plan, folder, observer.note) if is_mirrored else []
        for stored in registry.record.trials.values():  # mends what a crash or a lost server left out
            self._mirror(stored)
        memory = node_info.rank_memory(plan.resolver.device) if plan.settings.parallel == "auto" else None
        self._auto_layout = AutoLayout(plan, memory)
        file_sync = FileSync(registry.store, not self._is_shared)
        self.controller = Controller(
            registry, self._missing, self._auto_layout, file_sync, observer, self._mirror
        )

    def _mirror(self, stored: StoredTrial) -> None:
        for mirror in self.mirrors:
            mirror.update(stored)

    def ready(self, forkserver: str | None, may_probe: bool = True) -> None:
        """The cluster must be running. A probe needs Tune to itself."""
        from .tickets import run_work

        plan, folder, controller = self._registry.plan, self._registry.folder, self.controller
        controller.gang_config = make_gang_config(
            plan, self._registry.store, self._is_shared, controller.queue.policy.prunes, forkserver
        )
        trial = next((one.trial for one in self._missing if not one.status.checkpoint), plan.example)
        contenders = (
            self._auto_layout.contenders(trial)
            if may_probe and self._auto_layout.is_auto and self._is_shared
            else []
        )
        if len(contenders) < 2:
            return
        self._observer.note(f"Probing {len(contenders)} layouts.")
        probes = [ProbeResult(trial, fit) for fit in contenders]
        with tempfile.TemporaryDirectory(prefix="probe-", dir=folder.path) as scratch:
            run_work(Probe(plan, controller.gang_config, probes, Path(scratch), folder.cache, saves=False))
        for probe in probes:
            if probe.pace:
                self._auto_layout.note_pace(probe.fit.layout, probe.pace)
            elif probe.ended and probe.ended.fault == "memory":
                self._auto_layout.note_too_big(self._auto_layout.estimate(trial, probe.fit))
        controller.queue.refit()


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
        run = Run(TrialRegistry(plan, folder), on_change, retry_failed, observer, is_mirrored)
        try:
            yield run
        finally:
            run.controller.abandon()


def set_up(plan: Plan, log: Path) -> None:
    """Raises InputError."""
    settings = plan.settings
    for words in settings.setup:
        run_setup(
            words, plan.trainable.python or settings.python, plan.resolver.fixed, settings.env, plan.cwd, log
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
            closing.callback(mirror.wait, run.controller.budget.deadline)
        try:
            if not run.controller.is_done:
                set_up(plan, folder.setup_log)
                forkserver = closing.enter_context(Forkservers()).of(plan)
                closing.enter_context(cluster.running(plan.hardware))
                _schedule(run, interrupts, forkserver)
        finally:
            run.controller.abandon()
            results = Results.load(folder.shown)
            for mirror in run.mirrors:
                mirror.finish_soon(results, lambda: observer.page(results))
    if interrupts.count or run.controller.is_interrupted:
        raise KeyboardInterrupt
    if run.controller.refusal:
        raise run.controller.refusal
    return Results.load(folder.shown)


def _schedule(run: Run, interrupts: Interrupts, forkserver: str | None) -> None:
    from .tickets import run_work

    interrupts.install(None)
    for mirror in run.mirrors:
        mirror.start()  # not sooner: its thread would see the private HOME that Ray starts under
    run.ready(forkserver)
    interrupts.install(run.controller.interrupt)
    run_work(run.controller)


@contextlib.contextmanager
def _naming_a_full_disk(folder: SweepFolder) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if any(f"[Errno {number}]" in str(error) for number in (errno.ENOSPC, errno.EDQUOT)):  # Tune wraps it
            raise full_disk(folder.path) from None
        raise
