"""One run of a planned sweep, from taking the folder's lock to closing MLflow."""

import contextlib
import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path

from ..folder import SweepFolder
from ..gangs.environment import forwarded
from ..gangs.messages import Charter, Entry
from ..planning.plan import Plan
from ..results import Results
from ..scheduling import cluster
from ..study.sampling import quiet_optuna
from ..tracking.mirror import Mirror
from .backlog import OnChange, take_stock
from .conductor import Conductor
from .ledger import Ledger
from .observer import Observer

_LOGGERS = ("sweeps", "ray", "mlflow", "alembic", "py.warnings")


def run_plan(
    plan: Plan, folder: SweepFolder, on_change: OnChange | None, retry_failed: bool, observer: Observer
) -> Results:
    """Runs what is missing. An interrupt is raised again once the trials have been put away."""
    entry = plan.trainable.entry()
    with folder.locked(), quiet_optuna(), _Interrupts() as interrupts:
        for note in plan.notes:
            observer.note(str(note))
        ledger = Ledger(plan, folder)
        missing = take_stock(ledger, on_change, retry_failed, observer.note)
        ledger.write_manifest()
        observer.begin(Results.load(folder.shown))
        mirror = Mirror(folder, ledger.record.trials.values(), observer.note)
        conductor = Conductor(ledger, missing, observer, mirror.update)
        with _logging_to(folder.driver_log):
            try:
                if not conductor.is_done:
                    _schedule(plan, entry, conductor, mirror, interrupts)
            finally:
                conductor.abandon()
                mirror.close(Results.load(folder.shown))
    if interrupts.count:
        raise KeyboardInterrupt
    if conductor.refusal:
        raise conductor.refusal
    return Results.load(folder.shown)


def _schedule(
    plan: Plan, entry: Entry, conductor: Conductor, mirror: Mirror, interrupts: "_Interrupts"
) -> None:
    from ..scheduling.tickets import run_tickets

    settings = plan.settings
    needed = plan.trainable.environment(plan.resolver.target([*plan.trials, *plan.probes][0].layout))
    with cluster.running(plan.hardware) as restored:
        mirror.start()  # not sooner: its thread would see the private HOME that Ray starts under
        interrupts.conductor = conductor
        interrupts.install()  # again, since Ray takes SIGTERM for itself when it starts
        charter = Charter(
            entry=entry,
            device=plan.resolver.device,
            cwd=str(plan.document.folder),
            env={**restored, **needed, **forwarded(), **settings.env},
            silence=settings.limits.silence,
            grace=settings.limits.grace,
            checkpoint_every=settings.checkpoint.every,
            keeps_final=settings.checkpoint.keep > 0,
            waits_at_rungs=conductor.prunes,
        )
        run_tickets(conductor, plan, charter)


class _Interrupts:
    """The first Ctrl-C or SIGTERM lets running trials save. A second one ends them at once."""

    def __init__(self) -> None:
        self.count = 0
        self.conductor: Conductor | None = None
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "_Interrupts":
        self.install()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def install(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._stack.callback(signal.signal, number, signal.signal(number, self._handle))

    def _handle(self, *_: object) -> None:
        self.count += 1
        if self.count > 1 or self.conductor is None:
            raise KeyboardInterrupt
        self.conductor.stop()


@contextlib.contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    """Sends our log and the libraries' to a file, in place of the terminal."""
    import ray  # noqa: F401 - it sets up its logger at import

    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(levelname)s %(message)s"))
    loggers = [logging.getLogger(name) for name in _LOGGERS]
    before = [(logger.handlers, logger.propagate, logger.level) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [handler], False
    loggers[0].setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: loggers[-1].warning("%s", message)
            yield
    finally:
        for logger, (handlers, propagate, level) in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = handlers, propagate
            logger.setLevel(level)
        handler.close()
