"""One run of a planned sweep on Ray, from locking its folder to closing its mirrors."""

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError, Problem
from ..driver.attempts.checkpoints import full_disk
from ..driver.interrupts import Interrupts
from ..driver.observer import Observer
from ..driver.probe import ProbeResult
from ..driver.run import ClusterFacts, Driver, RunOptions, make_driver, open_registry
from ..gangs.commands.setup import run_setup
from ..planning.plan import Plan
from ..results import Results
from ..store.checkpoints import Store
from ..store.folder import SweepFolder
from ..store.secrets.files import hide_in_file
from . import cluster, node_info
from .driver_log import logging_to
from .gang_config import Forkservers, is_folder_shared, make_gang_config
from .probing import run_probes
from .reaper import guarding
from .tune_job import TuneJob


@dataclass(frozen=True)
class OpenSweep:
    """A sweep whose folder is locked, and whose missing trials are known."""

    plan: Plan
    folder: SweepFolder
    driver: Driver
    store: Store
    is_folder_shared: bool

    def tune_job(self, forkserver: str | None) -> TuneJob:
        """What Tune is to run for this sweep. The cluster must be running."""
        controller = self.driver.controller
        waits_at_rungs = controller.queue.policy.prunes
        config = make_gang_config(self.plan, self.store, self.is_folder_shared, waits_at_rungs, forkserver)
        config = replace(config, env={**config.env, **self._write_log_variables(config.env)})
        return TuneJob(controller, config, self.plan.placement)

    def _write_log_variables(self, env: Mapping[str, str | None]) -> dict[str, str]:
        """Only under Slurm do other nodes surely have our files and our `PYTHONPATH`."""
        is_alike = cluster.is_embedded() or (self.is_folder_shared and "SLURM_JOB_ID" in os.environ)
        return self.driver.controller.edits.variables(env) if is_alike else {}


@contextlib.contextmanager
def opened(plan: Plan, folder: SweepFolder, observer: Observer, options: RunOptions) -> Iterator[OpenSweep]:
    """Locks the folder and builds its driver. On leaving, trials that still run are recorded as cut short."""
    with open_registry(plan, folder, observer.note) as registry:
        device, is_elsewhere = plan.placement.device, plan.checkpoint_storage is not None
        is_shared = is_folder_shared(folder.path, registry.store, is_elsewhere, device)
        memory = node_info.rank_memory(device) if plan.settings.parallel == "auto" else None
        driver = make_driver(plan, registry, observer, options, ClusterFacts(is_shared, memory))
        try:
            yield OpenSweep(plan, folder, driver, registry.store, is_shared)
        finally:
            driver.controller.abandon()


def set_up(plan: Plan, log: Path) -> None:
    """Runs the `setup` commands. Their log is in no trial's folder, so it loses its secrets.

    Raises InputError.
    """
    settings, python = plan.settings, plan.trainable.python or plan.settings.python
    try:
        for words in settings.setup:
            run_setup(words, python, plan.resolver.fixed, settings.env, plan.cwd, log)
    except InputError as error:
        redact = plan.redactor
        hidden = (replace(one, cause=redact(one.cause), fix=redact(one.fix)) for one in error.problems)
        raise InputError(*hidden) from None
    finally:
        if settings.setup and log.exists():
            hide_in_file(log, plan.redactor)


def checked_callbacks(given: Any) -> list[Any]:
    """The user's callbacks as a list. Raises InputError unless they are Ray Tune's."""
    if given is None:
        return []
    from ray.tune import Callback

    callbacks = list(given) if isinstance(given, Iterable) else [given]
    for wrong in (one for one in callbacks if not isinstance(one, Callback)):
        fix = "Give instances of `ray.tune.Callback`, such as `callbacks=[TBXLoggerCallback()]`."
        raise InputError(Problem(f"callbacks has {wrong!r}, which is no Ray Tune callback", fix))
    return callbacks


def run_plan(
    plan: Plan, folder: SweepFolder, observer: Observer, options: RunOptions, callbacks: Sequence[Any] = ()
) -> Results:
    """Runs what is missing. An interrupt is raised again once the trials have been put away."""
    plan.trainable.entry()  # refuses a function that cannot be sent, before anything is written
    with (
        _naming_the_cause(folder),
        Interrupts() as interrupts,
        opened(plan, folder, observer, options) as sweep,
        logging_to(folder.driver_log, plan.redactor),
        contextlib.ExitStack() as closing,
    ):
        controller = sweep.driver.controller
        for mirror in options.mirrors:  # they finish while Ray shuts down
            closing.callback(mirror.wait, controller.budget.deadline)
        try:
            if not controller.is_done:
                set_up(plan, folder.setup_log)
                if plan.settings.setup:
                    controller.edits.take_in_setup()
                forkserver = closing.enter_context(Forkservers()).of(plan)
                from .tuning import run_job  # while the forkserver does its own imports

                closing.enter_context(cluster.running(plan.hardware))
                closing.enter_context(guarding(folder.lock))
                for mirror in options.mirrors:
                    mirror.start()  # not sooner: its thread would see the private HOME that Ray starts under
                job = sweep.tune_job(forkserver)
                _probe_layouts(sweep, job, observer)
                interrupts.on_first = controller.interrupt
                run_job(job, callbacks, folder.tune, plan.settings.name, observer.note)
                if not controller.is_done:  # Tune returns at once on SIGUSR1
                    controller.interrupt()
        finally:
            controller.abandon()
            results = Results.load(folder.shown)
            for mirror in options.mirrors:
                mirror.finish_soon(results)
    if interrupts.has_come or controller.halt.is_interrupted:
        raise KeyboardInterrupt
    if controller.refusal:
        raise controller.refusal
    return Results.load(folder.shown)


def _probe_layouts(sweep: OpenSweep, job: TuneJob, observer: Observer) -> None:
    """Under `parallel: auto`, times a few steps in each layout that the estimate cannot decide between."""
    plan, queue = sweep.plan, sweep.driver.controller.queue
    auto_layout = queue.auto_layout
    trial = next((one.planned for one in sweep.driver.missing if not one.status.checkpoint), plan.example)
    contenders = auto_layout.contenders(trial) if auto_layout.is_auto and sweep.is_folder_shared else []
    if len(contenders) < 2:
        return
    observer.note(f"Probing {len(contenders)} layouts.")
    probes = [ProbeResult(trial, choice) for choice in contenders]
    with tempfile.TemporaryDirectory(prefix="probe-", dir=sweep.folder.path) as scratch:
        run_probes(plan, job.gang_config, probes, Path(scratch), sweep.folder.cache, saves=False)
    for probe in probes:
        if probe.pace:
            auto_layout.note_pace(probe.choice.layout, probe.pace)
        elif probe.ended and probe.ended.fault == "memory":
            auto_layout.note_too_big(auto_layout.estimate(trial, probe.choice))
    queue.choose_layouts_again()


@contextlib.contextmanager
def _naming_the_cause(folder: SweepFolder) -> Iterator[None]:
    """Raises a full or read-only disk as an InputError, and an InputError that Tune has wrapped as itself."""
    try:
        yield
    except Exception as error:
        chain: list[BaseException] = [error]
        while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
            chain.append(cause)
        if any(isinstance(one, OSError) and one.errno in (errno.ENOSPC, errno.EDQUOT) for one in chain):
            raise full_disk(folder.path) from None
        if wrapped := next((one for one in chain if isinstance(one, InputError)), None):
            raise wrapped from None
        if read_only := next(
            (one for one in chain if isinstance(one, OSError) and one.errno == errno.EROFS), None
        ):
            said = (
                f"stopped, since {read_only.filename or folder.shown} cannot be written: {read_only.strerror}"
            )
            raise InputError(Problem(said, "Make it writable. Then run it again to go on.")) from None
        raise
