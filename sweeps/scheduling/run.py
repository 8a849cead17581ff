"""One run of a planned sweep on Ray, from locking its folder to closing its mirrors."""

import contextlib
import errno
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError, Problem
from ..driver.attempts.checkpoints import full_disk
from ..driver.controller import Controller
from ..driver.interrupts import Interrupts
from ..driver.observer import Observer
from ..driver.probe import ProbeResult
from ..driver.run import RunOptions, make_controller, open_registry
from ..gangs.commands.setup import run_setup
from ..planning.plan import Plan
from ..results import Results
from ..store.folder import SweepFolder
from ..store.secrets.files import hide_in_file
from . import cluster, node_info
from .driver_log import logging_to
from .gang_config import Forkservers, is_folder_shared, make_gang_config
from .notify import notifying
from .probing import run_probes
from .provenance import provenance_of
from .reaper import guarding
from .tune_job import TuneJob


@contextlib.contextmanager
def opened(plan: Plan, folder: SweepFolder, observer: Observer, options: RunOptions) -> Iterator[Controller]:
    """Locks the folder and builds its driver. On leaving, trials that still run are recorded as cut short."""
    with open_registry(plan, folder, observer.note) as registry:
        device, is_elsewhere = plan.placement.device, plan.checkpoint_storage is not None
        is_shared = is_folder_shared(folder.path, registry.store, is_elsewhere, device)
        memory = node_info.rank_memory(device) if plan.settings.parallel == "auto" else None
        controller = make_controller(registry, observer, options, is_shared, memory)
        try:
            yield controller
        finally:
            controller.abandon()


def tune_job(controller: Controller, forkserver: str | None) -> TuneJob:
    """What Tune is to run for an opened sweep. The cluster must be running."""
    plan, store, is_shared = controller.registry.plan, controller.registry.store, controller.is_folder_shared
    config = make_gang_config(plan, store, is_shared, controller.queue.policy.prunes, forkserver)
    # Only under Slurm do other nodes surely have our files and our `PYTHONPATH`, which the write log needs.
    if cluster.is_embedded() or (is_shared and "SLURM_JOB_ID" in os.environ):
        config = replace(config, env={**config.env, **controller.edits.variables(config.env)})
    return TuneJob(controller, config, plan.placement)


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
    with notifying(plan, folder, observer.note):
        return _run(plan, folder, observer, options, callbacks)


def _run(
    plan: Plan, folder: SweepFolder, observer: Observer, options: RunOptions, callbacks: Sequence[Any]
) -> Results:
    with (
        _naming_the_cause(folder),
        Interrupts() as interrupts,
        opened(plan, folder, observer, options) as controller,
        logging_to(folder.driver_log, plan.redactor),
        contextlib.ExitStack() as closing,
    ):
        for mirror in options.mirrors:  # they finish while Ray shuts down
            closing.callback(mirror.wait, controller.budget.deadline)
        try:
            if not controller.is_done:
                controller.registry.record_run(provenance_of(plan))
                set_up(plan, folder.setup_log)
                if plan.settings.setup:
                    controller.edits.take_in_setup()
                forkserver = closing.enter_context(Forkservers()).of(plan)
                from .tuning import run_jobs  # while the forkserver does its own imports

                closing.enter_context(cluster.running(plan.hardware))
                closing.enter_context(guarding(folder.lock))
                for mirror in options.mirrors:
                    mirror.start()  # not sooner: its thread would see the private HOME that Ray starts under
                job = tune_job(controller, forkserver)
                _probe_layouts(controller, job, observer)
                interrupts.on_first = controller.interrupt
                run_jobs(job.unless_done, callbacks, folder.tune, plan.settings.name, observer.note)
                if not controller.is_done:  # Tune returns at once on SIGUSR1
                    controller.interrupt()
        finally:
            controller.abandon()
            results = Results.load(folder.shown)
            for mirror in options.mirrors:
                mirror.finish_soon(results)
    if interrupts.has_come or controller.halt.is_interrupted:
        raise KeyboardInterrupt
    if controller.halt.refusal:
        raise controller.halt.refusal
    return Results.load(folder.shown)


def _probe_layouts(controller: Controller, job: TuneJob, observer: Observer) -> None:
    """Under `parallel: auto`, times a few steps in each layout that the estimate cannot decide between."""
    plan, folder, queue = controller.registry.plan, controller.registry.folder, controller.queue
    auto_layout = queue.auto_layout
    trial = next((one.planned for one in queue.missing if not one.status.checkpoint), plan.example)
    contenders = auto_layout.contenders(trial) if auto_layout.is_auto and controller.is_folder_shared else []
    if len(contenders) < 2:
        return
    observer.note(f"Probing {len(contenders)} layouts.")
    probes = [ProbeResult(trial, choice) for choice in contenders]
    with tempfile.TemporaryDirectory(prefix="probe-", dir=folder.path) as scratch:
        run_probes(plan, job.gang_config, probes, Path(scratch), folder.cache, saves=False)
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
